"""Finding inputs, planning shards and running them on Ray."""
