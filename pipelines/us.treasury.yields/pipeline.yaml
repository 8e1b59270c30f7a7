# yaml-language-server: $schema=../../schemas/pipeline.json
# The Treasury serves one file a year. For a shorter history: invoke push us.treasury.yields --var first_year=2020
id: us.treasury.yields
schema_version: 2.0.0
title: US Treasury par yield curve
description: >-
  The par yield of US Treasury securities for each trading day and maturity.
  Maturities come and go over the years, so each is a row and not a column.
license: public-domain
attribution: US Department of the Treasury
homepage: https://home.treasury.gov/policy-issues/financing-the-government/interest-rate-statistics
tags: [public]
cadence: "0 19 * * 1-5"
timezone: America/New_York

source:
  url: "https://home.treasury.gov/resource-center/data-chart-center/interest-rates/daily-treasury-rates.csv/{{ year }}/all?type=daily_treasury_yield_curve&field_tdr_date_value={{ year }}&page&_format=csv"
  format: csv
  for_each:
    year: {from: "{{ vars.first_year }}", to: "{{ run_date.year }}"}
  allow_empty: true   # a year's file is empty until its first trading day
  rate_limit: 2/s
  null_values: [N/A]
  unpivot: {keep: [Date], name: tenor, value: rate}

key: [date, tenor]
fields:
  date: {type: date, description: The trading day., date_format: "%m/%d/%Y"}
  tenor: {type: string, description: "The maturity as the Treasury names it, such as 3 Mo or 10 Yr."}
  months:
    type: decimal
    scale: 1
    description: The maturity as a number.
    unit: months
    expr: split_part(tenor, ' ', 1)::decimal(5, 1) * if(tenor like '%Yr', 12, 1)
  rate: {type: decimal, scale: 2, description: The par yield., unit: percent}

checks:
  - {max_shrink: 0}
