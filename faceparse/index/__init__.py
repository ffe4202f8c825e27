"""The Parquet tables: schemas, writing, joining shards and reading."""
