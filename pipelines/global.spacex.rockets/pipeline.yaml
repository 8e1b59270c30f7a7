# yaml-language-server: $schema=../../schemas/pipeline.json
id: global.spacex.rockets
schema_version: 1.0.0
title: SpaceX rockets
description: One row per rocket type, with its size, cost and payload to each orbit.
attribution: The r/SpaceX community API, which states no licence for its data
homepage: https://github.com/r-spacex/SpaceX-API
tags: [public]
cadence: weekly

source:
  url: https://api.spacexdata.com/v4/rockets

key: [id]
entity_type: rocket
fields:
  id: {type: string, description: The API's identifier.}
  name: {type: string, unique: true}
  active: {type: boolean, description: Whether the rocket is in service.}
  first_flight: date
  stages: {type: integer, minimum: 1}
  height: {type: decimal, scale: 2, from: height.meters, unit: m}
  mass: {type: integer, from: mass.kg, unit: kg}
  cost_per_launch: {type: integer, minimum: 0, unit: USD}
  leg_material: {type: string, from: landing_legs.material, required: false, description: Null without landing legs.}
  payloads:
    type: list
    from: payload_weights
    description: The heaviest payload to each orbit.
    items:
      type: object
      fields:
        orbit: {type: string, from: id}
        kg: {type: integer, unit: kg}
  heaviest_payload:
    type: integer
    required: false
    unit: kg
    expr: list_max([payload.kg for payload in payloads])
