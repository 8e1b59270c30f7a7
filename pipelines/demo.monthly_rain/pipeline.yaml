# yaml-language-server: $schema=../../schemas/pipeline.json
# Reads two other pipelines: invoke push demo.monthly_rain --with-upstream
id: demo.monthly_rain
schema_version: 1.0.0
title: Monthly rainfall by station (made-up data)
description: demo.rainfall summed by month, with each station's name and region. The figures are made up.
license: CC0-1.0
maintainer: analysis-team
tags: [demo]
cadence: daily
needs: [demo.rainfall]

sources:
  rainfall: {pipeline: demo.rainfall}
  stations: {pipeline: demo.stations}
query: |
  select station, name, region, date_trunc('month', day::date) as month,
         sum(rain) as rain, count(*) filter (wet) as wet_days, count(rain) as days_measured
  from rainfall join stations using (station)
  group by all

key: [station, month]
fields:
  station: {type: string, description: The station's code.}
  name: string
  region: {type: string, enum: [coast, valley, upland]}
  month: {type: date, description: The first day of the month.}
  rain: {type: decimal, scale: 1, required: false, unit: mm, description: The sum over the days measured.}
  wet_days: {type: integer, description: Days with at least 1 mm.}
  days_measured: {type: integer, minimum: 0, maximum: 31, description: Days on which the gauge worked.}

checks:
  - {assert: wet_days <= days_measured}
