# yaml-language-server: $schema=../../schemas/pipeline.json
# The SEC asks every client to name itself: export SEC_USER_AGENT="Your Company you@example.org"
id: us.sec.companies
schema_version: 2.0.0
title: Tickers of SEC registrants
description: >-
  The tickers that the US Securities and Exchange Commission lists, with the company behind each.
  A company with several share classes has several rows.
license: public-domain
attribution: US Securities and Exchange Commission
homepage: https://www.sec.gov/search-filings
tags: [public]
cadence: daily

source:
  url: https://www.sec.gov/files/company_tickers.json
  headers: {User-Agent: "{{ env.SEC_USER_AGENT }}"}

key: [ticker]
entity_type: corp
fields:
  cik:
    type: string
    description: The company's Central Index Key, padded to ten digits as in EDGAR's addresses.
    expr: lpad(raw.cik_str, greatest(10, length(raw.cik_str))::integer, '0')
    pattern: '^\d{10}$'
  ticker: {type: string, description: The trading symbol., max_length: 10}
  title: {type: string, description: The company's registered name.}

checks:
  - {min_rows: 5000}
  - {max_shrink: 10%}
