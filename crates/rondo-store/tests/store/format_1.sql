-- What format 1 wrote for three tasks, with their expiry moved to 2100. It never changes.
CREATE TABLE rondo_store (
    format BIGINT NOT NULL,
    id TEXT NOT NULL,
    state_key TEXT NOT NULL
);

-- Times are in milliseconds since 1970.
CREATE TABLE rondo_records (
    key TEXT NOT NULL PRIMARY KEY,
    version BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    leased_until BIGINT,
    counted_under TEXT,
    data TEXT NOT NULL
);

CREATE INDEX rondo_records_by_expiry ON rondo_records (expires);
CREATE INDEX rondo_records_by_lease ON rondo_records (leased_until)
    WHERE leased_until IS NOT NULL;
CREATE INDEX rondo_records_by_group ON rondo_records (counted_under)
    WHERE counted_under IS NOT NULL;

INSERT INTO rondo_store VALUES (1, '73d04ad966d90110c1c7c3bb105ecfae', '1111111111111111111111111111111111111111111111111111111111111111');
INSERT INTO rondo_records VALUES ('kB4naubj_33tthFs37rDYg/task/baf448026e11236d3d7090019ad232f1', 382676352715731405, 4102444800000, NULL, NULL, '{"format":1,"owner":"","created":1798900602065,"updated":1798900602121,"expires":4102444800000,"state":{"completed":{"content":[{"type":"text","text":"old 1 old 0"}],"resultType":"complete"}}}');
INSERT INTO rondo_records VALUES ('kB4naubj_33tthFs37rDYg/task/59952ed94dcbaed73558d91f0a1325f4', 993569946788171338, 4102444800000, NULL, 'kB4naubj_33tthFs37rDYg/task/', '{"format":1,"owner":"","created":1798900602085,"updated":1798900602090,"expires":4102444800000,"state":{"open":{"call":{"request":{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"roots":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}},"name":"survey"}}},"resumable":true,"journal":{"id":"d744a59d586624a22b6e7ea822779f4e","home":"73d04ad966d90110c1c7c3bb105ecfae","expires":1798902402069,"entries":[{"slot":{"step":["before",1]},"fact":{"outcome":{"done":"old"}}},{"slot":{"question":["first",1]},"fact":{"answer":{"key":"first","question":"uYgfACconD4BZf80v3TWwA","json":{"roots":[{"uri":"file:///a"}]},"trust":"pinned"}}},{"slot":{"detach":1},"fact":{"answer":{"key":"#detach","question":"","json":true,"trust":"pinned"}}},{"slot":{"step":["inside",1]},"fact":{"outcome":{"done":"old"}}}],"asked":[{"slot":{"question":["second",1]},"key":"second","question":"uYgfACconD4BZf80v3TWwA","changes":0,"misfits":0}],"keys":{"first":1,"second":1},"logs":0},"answers":{},"questions":[{"shown":"second","key":"second","question":{"method":"roots/list","params":{}}}],"shown":["second"],"worker":null,"interruptions":0}}}');
INSERT INTO rondo_records VALUES ('kB4naubj_33tthFs37rDYg/task/1f7c426a342105acaa8e3df8c6d16b99', 2528560093709340160, 4102444800000, 1, 'kB4naubj_33tthFs37rDYg/task/', '{"format":1,"owner":"","created":1798900602104,"updated":1798900602104,"expires":4102444800000,"state":{"open":{"call":{"request":{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"roots":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}},"name":"survey"}}},"resumable":true,"journal":{"id":"976d7874fd3368d07e8aff9d8b555013","home":"73d04ad966d90110c1c7c3bb105ecfae","expires":1798902402089,"entries":[{"slot":{"step":["before",1]},"fact":{"outcome":{"done":"old"}}},{"slot":{"question":["first",1]},"fact":{"answer":{"key":"first","question":"uYgfACconD4BZf80v3TWwA","json":{"roots":[{"uri":"file:///a"}]},"trust":"pinned"}}},{"slot":{"detach":1},"fact":{"answer":{"key":"#detach","question":"","json":true,"trust":"pinned"}}},{"slot":{"step":["inside",1]},"fact":{"outcome":{"done":"old"}}}],"keys":{"first":1},"logs":0},"answers":{},"questions":[],"shown":[],"worker":"559f28fc554612c1012834e603f22fdf","interruptions":0}}}');
