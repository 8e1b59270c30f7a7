# yaml-language-server: $schema=../../schemas/pipeline.json
# Raw, and weekly: on the other days, what reads it takes its last release from the hub.
id: cafe.menu
schema_version: 1.0.0
title: A cafe's menu (made-up data)
description: What cafe.sales sells, at made-up prices.
license: CC0-1.0
tags: [cafe]
cadence: weekly

source: {url: menu.csv}

key: [item]
fields:
  item: string
  category: {type: string, enum: [drink, food]}
  price: {type: decimal, scale: 2, minimum: 0, unit: EUR}
