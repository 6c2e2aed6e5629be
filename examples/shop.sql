-- A small wholesale shop to try rowtide on. shop.db is built from this file:
--
--     rm examples/shop.db && sqlite3 examples/shop.db < examples/shop.sql

CREATE TABLE customers (
    id      INTEGER PRIMARY KEY,
    name    VARCHAR(80) NOT NULL,
    city    VARCHAR(40),
    country CHAR(2) NOT NULL
);

CREATE TABLE products (
    id       INTEGER PRIMARY KEY,
    sku      VARCHAR(12) NOT NULL UNIQUE,
    name     VARCHAR(80) NOT NULL,
    price    DECIMAL(8, 2) NOT NULL,
    in_stock BOOLEAN NOT NULL DEFAULT 1
);

CREATE TABLE orders (
    id          INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    placed_at   DATETIME NOT NULL,
    shipped_on  DATE,
    note        TEXT
);

CREATE INDEX orders_placed_at ON orders (placed_at);

CREATE TABLE order_lines (
    order_id   INTEGER NOT NULL REFERENCES orders (id) ON DELETE CASCADE,
    line       INTEGER NOT NULL,
    product_id INTEGER NOT NULL REFERENCES products (id),
    quantity   INTEGER NOT NULL,
    unit_price DECIMAL(8, 2) NOT NULL,
    PRIMARY KEY (order_id, line)
);

INSERT INTO customers VALUES
    (1, 'Corner Bakery', 'Lyon', 'FR'),
    (2, 'Harbour Café', 'Bergen', 'NO'),
    (3, 'Station Kiosk', 'Zürich', 'CH'),
    (4, 'Hillside Hostel', 'Porto', 'PT'),
    (5, 'Market Street Books', 'Leeds', 'GB'),
    (6, 'Riverside Canteen', 'Kraków', 'PL'),
    (7, 'Old Town Hotel', 'Tallinn', 'EE'),
    (8, 'Campus Library', 'Malmö', 'SE'),
    (9, 'Lakeside Camping', NULL, 'FI'),
    (10, 'Garden Tea Room', 'Cork', 'IE');

INSERT INTO products VALUES
    (1, 'COF-ESP', 'Espresso beans, 1 kg', 21.90, 1),
    (2, 'COF-FIL', 'Filter coffee, 500 g', 9.45, 1),
    (3, 'COF-DEC', 'Decaffeinated coffee, 250 g', 6.20, 0),
    (4, 'TEA-BLK', 'Black tea, 100 bags', 4.75, 1),
    (5, 'TEA-GRN', 'Green tea, 250 g', 8.30, 1),
    (6, 'TEA-MNT', 'Mint tea, 50 bags', 3.15, 1),
    (7, 'COC-DRK', 'Drinking chocolate, 1 kg', 12.50, 1),
    (8, 'SUG-CUB', 'Sugar cubes, 1 kg', 2.35, 1),
    (9, 'CUP-200', 'Paper cups, 200 ml, 100 pieces', 5.60, 1),
    (10, 'MUG-300', 'Stoneware mug, 300 ml', 7.95, 1),
    (11, 'FLT-004', 'Paper filters, size 4', 1.99, 1),
    (12, 'KET-100', 'Kettle, 1 litre', 34.00, 1),
    (13, 'GRD-HND', 'Hand grinder', 48.50, 0),
    (14, 'JUG-600', 'Milk jug, 600 ml', 11.25, 1),
    (15, 'TIN-500', 'Storage tin, 500 g', 6.85, 1);

INSERT INTO orders VALUES
    (1, 8, '2024-03-01 13:09:25', '2024-03-03', NULL),
    (2, 5, '2024-03-02 08:04:52', '2024-03-04', NULL),
    (3, 2, '2024-03-03 16:06:23', '2024-03-05', 'Deliver to the back door'),
    (4, 9, '2024-03-04 17:03:58', '2024-03-06', NULL),
    (5, 6, '2024-03-05 16:13:02', '2024-03-07', NULL),
    (6, 3, '2024-03-06 09:27:26', '2024-03-08', NULL),
    (7, 10, '2024-03-07 09:15:05', '2024-03-09', NULL),
    (8, 7, '2024-03-08 16:27:03', '2024-03-10', NULL),
    (9, 4, '2024-03-09 17:07:14', '2024-03-11', NULL),
    (10, 1, '2024-03-10 17:03:36', '2024-03-12', NULL),
    (11, 8, '2024-03-11 17:25:03', '2024-03-13', 'Closed on Mondays'),
    (12, 5, '2024-03-12 11:02:35', '2024-03-14', NULL),
    (13, 2, '2024-03-13 10:18:26', '2024-03-15', NULL),
    (14, 9, '2024-03-14 10:34:07', '2024-03-16', NULL),
    (15, 6, '2024-03-15 17:19:35', '2024-03-17', NULL),
    (16, 3, '2024-03-16 10:06:37', '2024-03-18', NULL),
    (17, 10, '2024-03-17 17:40:12', '2024-03-19', NULL),
    (18, 7, '2024-03-18 13:06:35', '2024-03-20', NULL),
    (19, 4, '2024-03-19 09:36:03', '2024-03-21', 'Invoice by post'),
    (20, 1, '2024-03-20 17:13:31', '2024-03-22', NULL),
    (21, 8, '2024-03-21 16:27:49', NULL, NULL),
    (22, 5, '2024-03-22 13:29:37', NULL, NULL),
    (23, 2, '2024-03-23 15:23:19', NULL, NULL),
    (24, 9, '2024-03-24 11:50:11', NULL, NULL),
    (25, 6, '2024-03-25 11:05:36', NULL, NULL);

INSERT INTO order_lines VALUES
    (1, 1, 5, 8, 8.30), (1, 2, 9, 6, 5.60),
    (2, 1, 12, 8, 34.00),
    (3, 1, 5, 2, 8.30), (3, 2, 10, 9, 7.95), (3, 3, 2, 7, 9.45),
    (4, 1, 3, 6, 6.20), (4, 2, 13, 3, 48.50),
    (5, 1, 15, 8, 6.85),
    (6, 1, 7, 2, 12.50), (6, 2, 1, 9, 21.90), (6, 3, 11, 10, 1.99),
    (7, 1, 13, 6, 48.50), (7, 2, 14, 6, 11.25),
    (8, 1, 12, 6, 34.00),
    (9, 1, 10, 8, 7.95), (9, 2, 8, 2, 2.35), (9, 3, 15, 2, 6.85),
    (10, 1, 5, 12, 8.30), (10, 2, 8, 11, 2.35),
    (11, 1, 2, 1, 9.45),
    (12, 1, 12, 11, 34.00), (12, 2, 15, 10, 6.85), (12, 3, 5, 11, 8.30),
    (13, 1, 14, 5, 11.25), (13, 2, 8, 12, 2.35),
    (14, 1, 7, 11, 12.50),
    (15, 1, 6, 6, 3.15), (15, 2, 1, 3, 21.90), (15, 3, 8, 10, 2.35),
    (16, 1, 2, 1, 9.45), (16, 2, 8, 4, 2.35),
    (17, 1, 13, 5, 48.50),
    (18, 1, 3, 7, 6.20), (18, 2, 12, 7, 34.00), (18, 3, 4, 8, 4.75),
    (19, 1, 2, 8, 9.45), (19, 2, 3, 7, 6.20),
    (20, 1, 9, 5, 5.60),
    (21, 1, 15, 9, 6.85), (21, 2, 3, 5, 6.20), (21, 3, 7, 12, 12.50),
    (22, 1, 7, 11, 12.50), (22, 2, 6, 7, 3.15),
    (23, 1, 4, 3, 4.75),
    (24, 1, 2, 4, 9.45), (24, 2, 3, 11, 6.20), (24, 3, 14, 4, 11.25),
    (25, 1, 1, 10, 21.90), (25, 2, 8, 3, 2.35);
