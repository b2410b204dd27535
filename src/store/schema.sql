-- Times are milliseconds since 1970.

CREATE TABLE decisions (
    id         INTEGER PRIMARY KEY,
    time       INTEGER NOT NULL,
    host       TEXT NOT NULL,
    uid        INTEGER NOT NULL,
    agent      TEXT NOT NULL,
    session    TEXT NOT NULL,
    workspace  TEXT,
    cwd        TEXT NOT NULL,
    command    TEXT NOT NULL,
    class      TEXT NOT NULL,
    verdict    TEXT NOT NULL,
    decider    TEXT NOT NULL,
    source     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    request    TEXT,
    waited_ms  INTEGER NOT NULL,
    review     TEXT,
    rules      TEXT,
    pid        INTEGER,
    started    INTEGER,
    since      INTEGER
) STRICT;

CREATE TABLE requests (
    id          TEXT PRIMARY KEY,
    binding     TEXT NOT NULL,
    state       TEXT NOT NULL,
    expires     INTEGER NOT NULL,
    details     TEXT NOT NULL,
    answered_by TEXT,
    answered    INTEGER
) STRICT;
CREATE INDEX requests_by_state ON requests (state, binding);

CREATE TABLE sessions (
    id      TEXT PRIMARY KEY,
    boot    TEXT NOT NULL,
    details TEXT NOT NULL
) STRICT;

-- On a node. A part is the run of decisions after `start`, up to the next part's `start`.
CREATE TABLE log_parts (
    name      TEXT NOT NULL,
    start     INTEGER NOT NULL,
    confirmed INTEGER NOT NULL
) STRICT;

-- On a gateway: the node's id of the last record that has arrived from each part.
CREATE TABLE received (
    node    TEXT NOT NULL,
    part    TEXT NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (node, part)
) STRICT;
