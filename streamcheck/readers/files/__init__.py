"""The one reader of users' data files: Parquet, CSV and JSON Lines, here or on S3 or HTTP."""
