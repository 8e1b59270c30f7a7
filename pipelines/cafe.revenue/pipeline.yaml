# yaml-language-server: $schema=../../schemas/pipeline.json
# The mart: invoke push cafe.revenue --with-upstream
id: cafe.revenue
schema_version: 1.0.0
title: A cafe's revenue by day and category (made-up data)
description: Paid sales, valued at the prices of the newest menu. The figures are made up.
license: CC0-1.0
tags: [cafe]
cadence: daily
consumers:
  - {name: Made-up takings dashboard, url: https://example.org/takings}

sources:
  paid_sales: {pipeline: cafe.paid_sales}
  menu: {pipeline: cafe.menu}
query_file: revenue.sql

key: [day, category]
fields:
  day: date
  category: {type: string, enum: [drink, food]}
  items: integer
  revenue: {type: decimal, scale: 2, unit: EUR}
