-- Four sales on each of 1 to 14 March 2026. One amount is negative on the 11th, and one on the 12th.
CREATE TABLE sales AS
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 55)
SELECT
    CAST(n + 1 AS INTEGER) AS id,
    CAST(n % 2 + 1 AS INTEGER) AS customer_id,
    CAST(CASE WHEN n IN (40, 44) THEN -1 ELSE 100 + n % 4 END AS INTEGER) AS amount,
    CAST(CASE n % 2 WHEN 0 THEN 'eu' ELSE 'us' END AS TEXT) AS region,
    CAST(printf('2026-03-%02d', n / 4 + 1) AS TEXT) AS ds
FROM numbers;
CREATE TABLE customers (id INTEGER);
INSERT INTO customers VALUES (1), (2);
