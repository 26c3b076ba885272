# What the stores beside this file were written with. It stays as it is, since a release's config must keep working.
connections:
  warehouse: sqlite:///warehouse.db
store: ${STORE_URL}
kafka: {brokers: embedded}
templates:
  sales:
    table: sales
    checks: [{name: amounts, type: table, checks: {positive: {check_statement: amount >= 0}}}]
datasets:
  orders: {extends: sales}
  ordered: {extends: sales, depends_on_past: true}
  clicks: {extends: sales, quiet_period: 5m}
  expected: {extends: sales, deadline: 6h}
  interrupted: {extends: sales}
  customers:
    table: customers
    partition: none
    checks: [{name: growth, type: dqdl, rules: "Rules = [RowCount > max(last(3))]"}]
  everything:
    table: sales
    where: id > 0
    partition: {timezone: Europe/Berlin}
    checks:
      - {name: volume, type: interval, metrics_thresholds: {"COUNT(*)": 2, "SUM(amount)": 2, "COUNT(DISTINCT region)": 2}}
      - {name: regions, type: interval, metrics_thresholds: {"COUNT(*)": 2}, by: [region]}
      - {name: usual, type: anomaly, metrics: ["AVG(amount)"]}
      - {name: some, type: sql, sql: "SELECT COUNT(*) FROM {{ table }} WHERE {{ partition_filter }}"}
      - name: columns
        type: column
        column_mapping:
          id: {null_check: {equal_to: 0}, unique_check: {equal_to: 0}, distinct_check: {geq_to: 1}}
          amount: {min: {geq_to: 0}, max: {leq_to: 1000}}
      - {name: rows, type: table, checks: {enough: {check_statement: COUNT(*) > 1}, positive: {check_statement: amount > 0}}}
      - name: rules
        type: dqdl
        references: {customers: customers}
        rules: |
          Rules = [
            RowCount > 0 where "region = 'eu'", ColumnCount = 5, IsComplete "id", IsPrimaryKey "id",
            Uniqueness "region" < 1, Entropy "region" > 0, Mean "amount" > 0, Sum "amount" > 0,
            StandardDeviation "amount" > 0, ZerosCount "amount" = 0, InterquartileRange "amount" > 0,
            Skewness "amount" < 5, ColumnCorrelation "id" "amount" > 0, DuplicateRowCount = 0,
            ColumnLength "region" = 2, ColumnValues "amount" between 0 and 1000,
            ColumnValues "region" in ["eu", "us", NULL], ColumnValues "region" matches "[a-z]+",
            ColumnValues "ds" > "2026-01-01", ColumnValues "ds" > (now() - 30 days), ColumnDataType "ds" = "Date",
            CustomSql "select max(amount) from primary" > 0, CustomSql "select id from primary where amount > 0",
            ReferentialIntegrity "customer_id" "customers.id" = 1, DetectAnomalies "Distribution" "region"
          ]
