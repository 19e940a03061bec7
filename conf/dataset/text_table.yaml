# Your own labelled texts under dataset.path: CSV, TSV, JSON Lines or Parquet.
name: text_table
kind: text
indexer: expkit.data.text.tables
