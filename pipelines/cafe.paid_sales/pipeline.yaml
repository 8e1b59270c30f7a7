# yaml-language-server: $schema=../../schemas/pipeline.json
# Staging: never published, and built whenever something reads it.
id: cafe.paid_sales
schema_version: 1.0.0
description: The sales that brought in money, with their item codes tidied.
publish: false
tags: [cafe]

sources:
  sales: {pipeline: cafe.sales}
query_file: paid_sales.sql

key: [sale]
fields:
  sale: integer
  day: date
  item: string
  quantity: integer
