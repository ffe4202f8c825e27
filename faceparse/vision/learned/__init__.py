"""The default detector: networks that propose faces and give the trees their part responses."""
