# Your own text under dataset.path: text files, or tables with a document in each row.
name: text_corpus
kind: text
indexer: expkit.data.text.corpus
