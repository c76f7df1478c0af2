-- A coalition's graph is recorded whole, again and again: rows with one `ts` belong together.

CREATE TABLE IF NOT EXISTS raw_edges (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    coalition String,
    a String,
    b String,
    kind String,
    strength Float64
) ENGINE = ReplacingMergeTree ORDER BY (coalition, ts, a, b, kind);

CREATE VIEW IF NOT EXISTS edges AS SELECT * FROM raw_edges FINAL;
