# yaml-language-server: $schema=../../schemas/pipeline.json
# Raw: the till's export, typed and checked but otherwise as it comes.
id: cafe.sales
schema_version: 1.0.0
title: A cafe's sales (made-up data)
description: One row for each line of a receipt. The figures are made up.
license: CC0-1.0
tags: [cafe]
cadence: daily

source: {url: sales.csv}

key: [sale]
fields:
  sale: integer
  day: date
  item: {type: string, description: "The item's code, as it was typed at the till."}
  quantity: {type: integer, minimum: 1}
  status: {type: string, enum: [paid, refunded, staff]}
