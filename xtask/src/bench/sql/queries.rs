//! Nexmark's queries in both dialects: those that one statement of ksqlDB's can express.
//!
//! Each record's key, `k`, repeats a bid's auction, or the id of an auction or a person.

pub const TABLES: [(&str, &str); 3] = [
    ("person", "id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING, state STRING"),
    (
        "auction",
        "id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, expires BIGINT, \
         seller BIGINT, category BIGINT",
    ),
    ("bid", "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING"),
];
/// Each of the three has these too.
pub const COMMON_COLUMNS: &str = "date_time BIGINT, extra STRING";

pub struct Query {
    pub name: &'static str,
    pub is_table: bool,
    pub kasen: &'static str,
    pub flink: &'static str,
    /// Of Flink's result, which is upserted if it has a key.
    pub columns: &'static str,
}

pub const QUERIES: &[Query] = &[
    Query {
        name: "q0, pass-through",
        is_table: false,
        kasen: "SELECT k, auction, bidder, price, date_time, extra FROM bid",
        flink: "SELECT auction, bidder, price, date_time, extra FROM bid",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING",
    },
    Query {
        name: "q1, currency conversion",
        is_table: false,
        kasen: "SELECT k, auction, bidder, 0.908 * price AS price, date_time, extra FROM bid",
        flink: "SELECT auction, bidder, 0.908 * price, date_time, extra FROM bid",
        columns: "auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), date_time BIGINT, extra STRING",
    },
    Query {
        name: "q2, selection",
        is_table: false,
        kasen: "SELECT k, auction, price FROM bid WHERE auction % 123 = 0",
        flink: "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
        columns: "auction BIGINT, price BIGINT",
    },
    Query {
        name: "q3, local items",
        is_table: false,
        kasen: "SELECT p.k, name, city, state, a.id AS id FROM auction a JOIN person p WITHIN 30 DAYS ON seller = p.k
                WHERE category = 10 AND state IN ('or', 'id', 'ca')",
        flink: "SELECT name, city, state, a.id FROM auction a JOIN person p ON seller = p.id
                WHERE category = 10 AND state IN ('or', 'id', 'ca')",
        columns: "name STRING, city STRING, state STRING, id BIGINT",
    },
    // The bid that closes all other sessions has a bidder below zero.
    Query {
        name: "q11, user sessions",
        is_table: true,
        kasen: "SELECT bidder AS k, AS_VALUE(bidder) AS bidder, COUNT(*) AS bids, MIN(date_time) AS began FROM bid
                WINDOW SESSION (10 SECONDS) GROUP BY bidder HAVING bidder >= 0 EMIT FINAL",
        flink: "SELECT bidder, COUNT(*), MIN(date_time) FROM bid
                GROUP BY bidder, SESSION(event_time, INTERVAL '10' SECOND) HAVING MIN(price) >= 0",
        columns: "bidder BIGINT, bids BIGINT, began BIGINT",
    },
    Query {
        name: "q14, calculation",
        is_table: false,
        kasen: "SELECT k, auction, bidder, 0.908 * price AS price,
                CASE WHEN date_time / 3600000 % 24 BETWEEN 8 AND 18 THEN 'day' ELSE 'night' END AS shift, date_time, extra,
                LEN(extra) - LEN(REPLACE(extra, 'c', '')) AS letters
                FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000",
        flink: "SELECT auction, bidder, 0.908 * price,
                CASE WHEN MOD(date_time / 3600000, 24) BETWEEN 8 AND 18 THEN CAST('day' AS STRING) ELSE 'night' END,
                date_time, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', ''))
                FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000",
        columns: "auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), shift STRING, date_time BIGINT, extra STRING, letters INT",
    },
    Query {
        name: "q17, auction statistics",
        is_table: true,
        kasen: "SELECT k, AS_VALUE(k) AS auction, WINDOWSTART / 86400000 AS days, COUNT(*) AS bids,
                COUNT(CASE WHEN price < 10000 THEN 1 END) AS low, COUNT(CASE WHEN price >= 1000000 THEN 1 END) AS high,
                COUNT(CASE WHEN price BETWEEN 10000 AND 999999 THEN 1 END) AS middle,
                MIN(price) AS lowest, MAX(price) AS highest, SUM(price) / COUNT(*) AS mean, SUM(price) AS total
                FROM bid WINDOW TUMBLING (SIZE 1 DAY) GROUP BY k",
        flink: "SELECT auction, date_time / 86400000, COUNT(*),
                COUNT(*) FILTER (WHERE price < 10000), COUNT(*) FILTER (WHERE price >= 1000000),
                COUNT(*) FILTER (WHERE price BETWEEN 10000 AND 999999), MIN(price), MAX(price), AVG(price), SUM(price)
                FROM bid GROUP BY auction, date_time / 86400000",
        columns: "auction BIGINT, `days` BIGINT, bids BIGINT, low BIGINT, high BIGINT, middle BIGINT, lowest BIGINT, \
                  highest BIGINT, mean BIGINT, total BIGINT, PRIMARY KEY (auction, `days`) NOT ENFORCED",
    },
    Query {
        name: "q18, last bids",
        is_table: true,
        kasen: "SELECT k, bidder AS k2, AS_VALUE(k) AS auction, AS_VALUE(bidder) AS bidder, LATEST_BY_OFFSET(price) AS price,
                LATEST_BY_OFFSET(channel) AS channel, LATEST_BY_OFFSET(url) AS url,
                LATEST_BY_OFFSET(date_time) AS date_time, LATEST_BY_OFFSET(extra) AS extra FROM bid GROUP BY k, bidder",
        flink: "SELECT auction, bidder, price, channel, url, date_time, extra
                FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY event_time DESC) AS n FROM bid)
                WHERE n <= 1",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING, \
                  PRIMARY KEY (auction, bidder) NOT ENFORCED",
    },
    Query {
        name: "q20, bids with their auctions",
        is_table: false,
        kasen: "SELECT b.k, auction, bidder, price, channel, url, b.date_time AS date_time, b.extra AS extra, item_name,
                description, initial_bid, reserve, expires, seller, category
                FROM bid b JOIN auction a WITHIN 30 DAYS ON b.k = a.k WHERE category = 10",
        flink: "SELECT auction, bidder, price, channel, url, b.date_time, b.extra, item_name,
                description, initial_bid, reserve, expires, seller, category
                FROM bid b JOIN auction a ON b.auction = a.id WHERE category = 10",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING, \
                  item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, expires BIGINT, \
                  seller BIGINT, category BIGINT",
    },
    Query {
        name: "q21, channel ids",
        is_table: false,
        kasen: "SELECT k, auction, bidder, price, channel, CASE WHEN LCASE(channel) = 'apple' THEN '0'
                WHEN LCASE(channel) = 'google' THEN '1' WHEN LCASE(channel) = 'facebook' THEN '2'
                WHEN LCASE(channel) = 'baidu' THEN '3' ELSE REGEXP_EXTRACT('(&|^)channel_id=([^&]*)', url, 2) END AS channel_id
                FROM bid WHERE REGEXP_EXTRACT('(&|^)channel_id=([^&]*)', url, 2) IS NOT NULL
                OR LCASE(channel) IN ('apple', 'google', 'facebook', 'baidu')",
        flink: "SELECT auction, bidder, price, channel, CASE WHEN LOWER(channel) = 'apple' THEN '0'
                WHEN LOWER(channel) = 'google' THEN '1' WHEN LOWER(channel) = 'facebook' THEN '2'
                WHEN LOWER(channel) = 'baidu' THEN '3' ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) END
                FROM bid WHERE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) IS NOT NULL
                OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu')",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, channel_id STRING",
    },
    Query {
        name: "q22, URL directories",
        is_table: false,
        kasen: "SELECT k, auction, bidder, price, channel, SPLIT(url, '/')[4] AS dir1, SPLIT(url, '/')[5] AS dir2,
                SPLIT(url, '/')[6] AS dir3 FROM bid",
        flink: "SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4),
                SPLIT_INDEX(url, '/', 5) FROM bid",
        columns: "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, dir1 STRING, dir2 STRING, dir3 STRING",
    },
];
