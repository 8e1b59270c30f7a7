# yaml-language-server: $schema=../../schemas/pipeline.json
id: demo.rainfall
schema_version: 1.0.0
title: Daily rainfall (made-up data)
description: >-
  One row per station and day, as the gauges report it. The figures are made up,
  so that Esker can be tried without a network.
license: CC0-1.0
maintainer: field-team
tags: [demo]
cadence: daily

# The file has a title row, semicolons and decimal commas, and a column for each station.
source:
  url: gauges.csv
  decimal_mark: ","
  null_values: [broken]
  unpivot: {keep: [Day], name: station, value: rain, keep_nulls: true}

key: [station, day]
fields:
  station: {type: string, pattern: '^\d{3}$', description: A station of demo.stations.}
  day: {type: date, date_format: "%d.%m.%Y", description: The day on which the gauge was emptied.}
  rain: {type: decimal, scale: 1, minimum: 0, required: false, unit: mm, description: Null while a gauge was broken.}
  wet: {type: boolean, expr: rain >= 1, required: false, description: Whether at least 1 mm fell.}

checks:
  - {field: rain, max_nulls: 10%}
