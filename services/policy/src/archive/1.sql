-- Format 1. Times are milliseconds since 1970. `body` is the record as Redis had it, and the other
-- columns repeat what filters and summaries need. Numbers are those of the contracts' enums.

-- The last position that has been copied. It moves in the same statement as the records do.
CREATE TABLE skillgate_tenants (
  tenant text PRIMARY KEY,
  millis bigint NOT NULL,
  sequence bigint NOT NULL,
  complete_since bigint
);

CREATE TABLE skillgate_records (
  millis bigint NOT NULL,
  sequence bigint NOT NULL,
  kind integer NOT NULL,
  door integer NOT NULL,
  decision integer NOT NULL,
  is_outcome boolean NOT NULL,
  is_shadowed boolean NOT NULL,
  tenant text COLLATE "C" NOT NULL,
  kind_of_ask text COLLATE "C",
  subject text COLLATE "C",
  remote text COLLATE "C",
  agent text COLLATE "C",
  tool text COLLATE "C",
  session_id text COLLATE "C",
  owner text COLLATE "C",
  voted_on text COLLATE "C",
  body bytea NOT NULL,
  PRIMARY KEY (tenant, millis, sequence)
);

-- The last two columns let the index answer "what was this person allowed in that repository".
CREATE INDEX ON skillgate_records (tenant, subject, millis, sequence, remote, decision);
CREATE INDEX ON skillgate_records (tenant, remote, millis, sequence) WHERE remote IS NOT NULL;
CREATE INDEX ON skillgate_records (tenant, session_id, millis, sequence);
CREATE INDEX ON skillgate_records (tenant, millis, sequence) WHERE kind <> 1;
CREATE INDEX ON skillgate_records (tenant, voted_on) WHERE voted_on IS NOT NULL;
