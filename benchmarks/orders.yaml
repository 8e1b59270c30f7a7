# Parse eleven columns, derive three, validate them all, drop a tenth of the rows, and check the key.
id: bench.orders
schema_version: 1.0.0
source: {url: "{{ vars.file }}"}
key: [order_id]
where: state <> 'cancelled'
fields:
  order_id: integer
  postcode: {type: string, pattern: '^[0-9]{5}$'}
  buyer: string
  article: {type: string, pattern: '^[A-Z]{3}-[0-9]{6}$'}
  country: {type: string, enum: [AT, CL, ES, FI, IN, KE, NO, US]}
  state: {type: string, enum: [open, sent, returned, cancelled]}
  ordered: date
  quantity: {type: integer, minimum: 1, maximum: 1000}
  price: {type: decimal, scale: 2, minimum: 0, maximum: 100000}
  rebate: {type: decimal, scale: 2, required: false, minimum: 0, maximum: 1}
  remark: {type: string, required: false}
  total: {type: decimal, scale: 2, expr: quantity * price}
  order_year: {type: integer, expr: year(ordered)}
  area: {type: string, expr: "lower(country) || '-' || postcode"}
