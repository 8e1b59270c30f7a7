# yaml-language-server: $schema=../../schemas/pipeline.json
# A sample. For your own data, run: esker new my.dataset --source PATH_OR_URL
id: demo.books
schema_version: 1.0.0
title: A small library (made-up data)
description: One row per book. The books are made up.
cadence: daily

# Fail, and not only warn, when the rows may be wrong.
strict: true

source:
  url: books.csv

key: [shelf_code]
fields:
  shelf_code: {type: string, pattern: '^\d{4}$', description: Where the book stands.}
  title: string
  acquired: date
  price: {type: decimal, scale: 2, minimum: 0, required: false, unit: EUR}
