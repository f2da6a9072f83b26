-- An archive of format 1, as pg_dump wrote it. It is never regenerated.
CREATE TABLE public.skillgate_format (
    format integer NOT NULL
);
CREATE TABLE public.skillgate_records (
    millis bigint NOT NULL,
    sequence bigint NOT NULL,
    kind integer NOT NULL,
    door integer NOT NULL,
    decision integer NOT NULL,
    is_outcome boolean NOT NULL,
    is_shadowed boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    kind_of_ask text COLLATE pg_catalog."C",
    subject text COLLATE pg_catalog."C",
    remote text COLLATE pg_catalog."C",
    agent text COLLATE pg_catalog."C",
    tool text COLLATE pg_catalog."C",
    session_id text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    voted_on text COLLATE pg_catalog."C",
    body bytea NOT NULL
);
CREATE TABLE public.skillgate_tenants (
    tenant text NOT NULL,
    millis bigint NOT NULL,
    sequence bigint NOT NULL,
    complete_since bigint
);
INSERT INTO public.skillgate_format VALUES (1);
INSERT INTO public.skillgate_records VALUES (1798774939208, 1, 6, 2, 0, false, false, 'default', NULL, 'admin', NULL, NULL, NULL, NULL, NULL, NULL, '\x1a0561646d696e40024a1000d29a648ff1482bad750d31bb7fd871520c6532343936613932323034386a560807123e61646d696e206368616e676564207468652072756c6573206f66207468652074656e616e743a2061646465642064656e7920604261736828726d202a2960220208032a0e0803120a4261736828726d202a29');
INSERT INTO public.skillgate_records VALUES (1798774939244, 2, 1, 2, 3, false, false, 'default', NULL, 'admin', 'github.com/acme/payments', NULL, 'bash', 's', NULL, NULL, '\x1201731a0561646d696e22044261736830033a780803122434353434343732352d316435382d343535612d383135302d3532663931373364666461631a3060726d2061602069732064656e69656420627920604261736828726d202a29602066726f6d207468652074656e616e742a1c08011204726d20611803220a4261736828726d202a292a020803380140024a1000d29a648ff1482bad750d31bb7fd871520c6532343936613932323034387a072f77732f6170708a01186769746875622e636f6d2f61636d652f7061796d656e7473a2010a08035001900103aa0100');
INSERT INTO public.skillgate_tenants VALUES ('default', 1798774939244, 2, NULL);
ALTER TABLE ONLY public.skillgate_records
    ADD CONSTRAINT skillgate_records_pkey PRIMARY KEY (tenant, millis, sequence);
ALTER TABLE ONLY public.skillgate_tenants
    ADD CONSTRAINT skillgate_tenants_pkey PRIMARY KEY (tenant);
CREATE INDEX skillgate_records_tenant_millis_sequence_idx ON public.skillgate_records USING btree (tenant, millis, sequence) WHERE (kind <> 1);
CREATE INDEX skillgate_records_tenant_remote_millis_sequence_idx ON public.skillgate_records USING btree (tenant, remote, millis, sequence) WHERE (remote IS NOT NULL);
CREATE INDEX skillgate_records_tenant_session_id_millis_sequence_idx ON public.skillgate_records USING btree (tenant, session_id, millis, sequence);
CREATE INDEX skillgate_records_tenant_subject_millis_sequence_remote_dec_idx ON public.skillgate_records USING btree (tenant, subject, millis, sequence, remote, decision);
CREATE INDEX skillgate_records_tenant_voted_on_idx ON public.skillgate_records USING btree (tenant, voted_on) WHERE (voted_on IS NOT NULL);
