# yaml-language-server: $schema=../../schemas/pipeline.json
id: demo.stations
schema_version: 1.0.0
title: Weather stations (made-up data)
description: The stations that report to demo.rainfall. The places and figures are made up.
license: CC0-1.0
maintainer: field-team
tags: [demo]
cadence: weekly

source:
  url: stations.json
  records: stations

key: [station]
entity_type: station
fields:
  station: {type: string, from: code, pattern: '^\d{3}$', description: The station's code.}
  name: string
  region: {type: string, enum: [coast, valley, upland]}
  elevation: {type: integer, from: position.elevation_m, unit: m}
