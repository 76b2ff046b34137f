SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.agents (
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    sealed_spec text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL
);
CREATE TABLE public.api_keys (
    id text NOT NULL COLLATE pg_catalog."C",
    token_hash text NOT NULL COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    user_name text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint
);
CREATE TABLE public.approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL,
    alive_until bigint NOT NULL,
    is_approved bigint,
    approver text COLLATE pg_catalog."C",
    note text COLLATE pg_catalog."C",
    sealed_request text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.audit_batches (
    number bigint NOT NULL,
    written_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    expires_at_bytes bigint NOT NULL,
    records text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.audit_counter (
    batches bigint NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE public.change_counter (
    latest bigint NOT NULL
);
CREATE TABLE public.changes (
    number bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.conversations (
    agent text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    owner bigint,
    is_ended bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.marks (
    agent text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    marks text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.migrations (
    version bigint NOT NULL
);
CREATE TABLE public.nodes (
    id text NOT NULL COLLATE pg_catalog."C",
    term bigint NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C",
    beat bigint NOT NULL
);
CREATE TABLE public.pins (
    agent text NOT NULL COLLATE pg_catalog."C",
    server text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    sealed_record text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.secret_key (
    id text COLLATE pg_catalog."C"
);
CREATE TABLE public.sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    token_hash text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    user_name text COLLATE pg_catalog."C",
    sealed_settings text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint
);
CREATE TABLE public.token_leases (
    id text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);
CREATE TABLE public.tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    sealed_value text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint
);
INSERT INTO public.agents VALUES ('shop', -3540758352213807015, '3d31cff0:HhNWXMwnzFofCiJ6ie+MvhqrGrSHclMWo5WjVcEJEDeKJR6cnYCEHn8iMMsSHgsLO1d+ItfUBNAurzmwmhRJSJbwmOOZNlwM6YlNYGj4x/OeA6Ylq/Ns7siRQxjAjFWoBZ/T26TrkHG5l4XszySoVJsF3rbvZNUQZzeWXVLJiZswhzLTPmvm1dZfHtcU7Sdehoa3BtvusKFHDfdDCdeAJDPDY0M3jAywSZsm1YFQlF/YJ8uGtoSNLkipvgKyPb9/lNJU5B5wVlDU49a+ObSLh+awF/1CxjFPQcQenP30Yoqg8ctsCUokc4jx96v4D0ujLZqi4RhtBrzl8t3vPIN2N3sOqFuGF6EnTN99tNEDd7WHI/mfXMRTKj04vprCWUEb+bSn06AWD8D8dyaW5Sr+xOYUpJGPEQKK8y7bkJJAnRHC/yeraadvkKHrGuh8ToVOWyFWw/CE/Q/60h/2KChR3rjg+FBZbNBvNVuLhZs52yzSm8qTjqh5NyBNIsdyVLjwCbcUVXCGY7xZGb3zWIEPn9YH19EJEGECilfGPH5+1zeWkozcE64DKUhXwsPuOJyBvB6HRi+IVBys8PRd6TXYaMo//Kt7gGhq0pC2Tzl+Ny7/fxyc4iGY70sWl//7sB+QZ9UDvhXBEcAE6MCENtTI1VeC6FoOylbY48BAfSeFbF77q6v+5ZZxhnPpZ1QSeRji922NL1JKW1xI95kqJWuPD5SG8ALHdEBNxfGDKxMCfY+3EuCFXBJ8sxNlmSyaxIRQLJVLMWKAQ61ToUfhy74wbUYN0q8', 1798227670273, 1798227670705);
INSERT INTO public.api_keys VALUES ('key_ef38b7a739efeb03', '22d282110e5db3ddab8da84c11408c64421df846e3b35603d2a0faead1673da4', 'kept', 'shop', 'ann', 1798227670767, NULL, NULL);
INSERT INTO public.api_keys VALUES ('key_d65fba70481adbdf', '75fe422557bba27575203c4a6e145f79495220381bf76fd2c11b73a056322a75', NULL, 'shop', NULL, 1798227670801, NULL, 1798227670829);
INSERT INTO public.approvals VALUES ('1a2aeb8b7ea516ee667b', 'a0b0448eab9306f08f89f2c94ae1af53', 'shop', 7258118400000, 7258118400000, NULL, NULL, NULL, '3d31cff0:kw2aEy4pJFftfIL+y/E+BPU3J1M8EFh19gFOlAzfXOQfB0f9e7HeZFmHm0KIJEup/Zl+uOfuOR1TzLB3iRaWJojZ3kC8pEUuis0edk70/nbX7EfmJtoFdo3rL6eMR1dNajvVU/al6j2JE3BZlr4z5EHeZgw/HZEll49mZfm2MtfWb5DfHyP1kIihHEZWBzixbu8vbe7UVALAiL2410tQMDILPUEwU3IzXMRRZedD4qHmfTyUewgEMMVEHohnvD3lwuJEhSSWQ4Rx/Oy2yvhXw8RjY3kL/p75PvhC/48gD7T810MrIlFaupWBal2aVyMJMhtNG0SMWLnTIZeOONYdHHBhK+78GnBoBMLlCtAUWJ+1BkWqIKYPf+ufsZfJi17BiDQSuLNCLvtRj0WlEsrukvp1xWmoq15zi6NB2B99mSweOOkx');
INSERT INTO public.audit_batches VALUES (1, 1798227671053, 7258118400000, 1073742898, '{"at":1798227670902,"event":"call","principal":"key_ef38b7a739efeb03","user":"ann","agent":"shop","session":null,"method":"tools/call","server":"demo","tool":"demo__add","decision":"allow","rule":null,"approver":null,"outcome":"ok","duration_ms":20.349}
{"at":1798227670925,"event":"call","principal":"ses_292821703291e6ba33fa3f27e9b3adae","user":"ann","agent":"shop","session":"ses_292821703291e6ba33fa3f27e9b3adae","method":"tools/call","server":"demo","tool":"demo__add","decision":"allow","rule":null,"approver":null,"outcome":"ok","duration_ms":6.211}
{"at":1798227670938,"event":"call","principal":"key_ef38b7a739efeb03","user":"ann","agent":"shop","session":null,"method":"tools/call","server":"demo","tool":"demo__echo","decision":"allow","rule":null,"approver":null,"outcome":"ok","duration_ms":4.674}
{"at":1798227670969,"event":"call","principal":"key_ef38b7a739efeb03","user":"ann","agent":"shop","session":"0200c7dd9df5","method":"tools/call","server":"demo","tool":"demo__add","decision":"allow","rule":null,"approver":null,"outcome":"ok","duration_ms":6.246}
', '8d4e9313341468e8e48c6059885e2b28');
INSERT INTO public.audit_counter VALUES (1, 1074);
INSERT INTO public.change_counter VALUES (19);
INSERT INTO public.changes VALUES (1, 'token', '/60bc832a8dbad6cd6b2b06db1e144f24ccb26fac4667a322988d91d7e832c4f8');
INSERT INTO public.changes VALUES (2, 'token', 'default/14d233859240da01c89a7ce521ecaac578e7bf5b3503d61d58f35779d420fd75.link');
INSERT INTO public.changes VALUES (3, 'token', '/c158cdb9a0540f45ccf68f9eb8c28eabb6a839c87e03b6287276950f4dba9062');
INSERT INTO public.changes VALUES (4, 'token', '/60bc832a8dbad6cd6b2b06db1e144f24ccb26fac4667a322988d91d7e832c4f8');
INSERT INTO public.changes VALUES (5, 'token', '/c158cdb9a0540f45ccf68f9eb8c28eabb6a839c87e03b6287276950f4dba9062');
INSERT INTO public.changes VALUES (6, 'token', 'default/14d233859240da01c89a7ce521ecaac578e7bf5b3503d61d58f35779d420fd75');
INSERT INTO public.changes VALUES (7, 'agent', 'shop');
INSERT INTO public.changes VALUES (8, 'token', 'shop/7a11234f0cd0f19b3531be0685a845295ee27a96fc0e20d727f54baa25ea0bff');
INSERT INTO public.changes VALUES (9, 'token', '/a1c1c797661b5565aec157d510634d2dc12f53736f5a458f232072a31515417e');
INSERT INTO public.changes VALUES (10, 'token', 'shop/8778953acc386ac547899c8165d75522a86a1a1b7d2d035340caeb15e5c6149d.link');
INSERT INTO public.changes VALUES (11, 'token', '/e698f347b13570af9701f116b8e2516b385d22e4e97f529f6b5ca3d920dd9c5e');
INSERT INTO public.changes VALUES (12, 'token', '/a1c1c797661b5565aec157d510634d2dc12f53736f5a458f232072a31515417e');
INSERT INTO public.changes VALUES (13, 'token', '/e698f347b13570af9701f116b8e2516b385d22e4e97f529f6b5ca3d920dd9c5e');
INSERT INTO public.changes VALUES (14, 'token', 'shop/8778953acc386ac547899c8165d75522a86a1a1b7d2d035340caeb15e5c6149d');
INSERT INTO public.changes VALUES (15, 'token', 'shop/8778953acc386ac547899c8165d75522a86a1a1b7d2d035340caeb15e5c6149d');
INSERT INTO public.changes VALUES (16, 'agent', 'shop');
INSERT INTO public.changes VALUES (17, 'key', 'key_ef38b7a739efeb03');
INSERT INTO public.changes VALUES (18, 'key', 'key_d65fba70481adbdf');
INSERT INTO public.changes VALUES (19, 'key', 'key_d65fba70481adbdf');
INSERT INTO public.conversations VALUES ('shop', '0200c7dd9df50310b9e448915e9f438d', 5124265182126983288, 0, 7258118400000);
INSERT INTO public.conversations VALUES ('shop', '6dafa465a7408a4616d9dd14cecd638f', NULL, 1, 7258118400000);
INSERT INTO public.marks VALUES ('shop', 'principal/key_ef38b7a739efeb03', '{"levels":[{"labels":[],"counters":{}},{"labels":["added"],"counters":{"sums":1}},{"labels":[],"counters":{}}]}');
INSERT INTO public.marks VALUES ('shop', 'session/ses_292821703291e6ba33fa3f27e9b3adae', '{"levels":[{"labels":[],"counters":{}},{"labels":["added"],"counters":{"sums":1}},{"labels":[],"counters":{}}]}');
INSERT INTO public.marks VALUES ('shop', 'connection/0200c7dd9df50310b9e448915e9f438d', '{"levels":[{"labels":[],"counters":{}},{"labels":["added"],"counters":{"sums":1}},{"labels":[],"counters":{}}]}');
INSERT INTO public.migrations VALUES (1);
INSERT INTO public.nodes VALUES ('7187a5debf41', 5124265182126983288, 'http://127.0.0.1:36391', 1);
INSERT INTO public.pins VALUES ('shop', 'pinned', 914072886400964839, '3d31cff0:NBq+ysp4LwkHDMfOhKzsmq2ASg4S/uCtlCPpxM1sL5x0DTdFSn47hVaLv3FG+cMlffv754B3/3YZ1gvLZ8gZf3rSaN+FJXxuYVcEa+8Hjoo3l8ug7VB0w0a6MCZ86sHT1giJTDqpnc0TvRNskt/u/kjZ4OMaRKioSDMyvjYFMCBv0902dDcN64SbzS+sxpduUnvsTfdL3CNAKnkJdwVKl//i7v0v9pxFLuLb6V6gd3Y66XEKpuAt9kDLHJvpJD7Ej58lFPAxjf6ov/W+eEa97PjcjwIUlfN+toGFGs0tqNWJktRm1PLgaUlZlGFmzVOmw2tKWa0uUllaS6NDIMN0GyDmsN1NTw685Gc0zCPfr2hCcR11Tm92JXOOmq46oM27IKD0v0kJ+9BuuDs/17E1EdxQPpYu2jyxWKgPB3Z+xCTg/lY41qGj6AnxqM473vO2r8ADxwHxvGssegHoYII8fu3Ow/h/87SMdRoQdDz5DuTAjgNpWEFERgRAkRH6CI1gug8mZHQcx6VM/vygi3xeUwgPYIVLq/xrb7MFrIiCgRr599MMw7bg08i/AVQQ63vHqG9j51PfYM1hWveli263KYiorl+2ANmZAraU/YJIP9ozRqztRG7fD7qEKBfis8JfyGvAer19TjOFbABiwFrnOqZssjw/7ELm55Wg+uGvG4ZigkRTFqWVwrE4c1+4xmMOtP35gd0rlu/lr/g5qK4h8IEGQbnjJitKav13SO7KFCezc4JG7azVMbDRPlgE6ces2uNuUcv0T6LaKXsT4SMllgN+PEUHmhkqCtlUY/I9KPg2wN7Y6ov7iM3ZFXsqYT2MkK5DYODamNKDgFbcBrLkXZ4kVsZTwJIDSzeyLXVrLPj+VakKqj3PBsSqP9lN3lh3/gDsgM342Ou/wT7z0GGaPie4WpJVM7hEKrrBLVA4wE6/013I6ZBy7tYlc/IlAOu6bSHhxwumY0qoqfngzR+nbZcNzeBoOMVEAXI/2cswNgWULeswFye4oXcs3Kx53NKtIe7M4B7bkll5nK+R/BVCljs7yS1bPXz5HY6IXJm6hIGPVOmPOmKVSuKH+iEwYw/fyfKjrBwpNsF6+EMWIHUl629dH4m0hKEPFUgkJYtO4SCOQu6GlxqplgjlrVYVOFqZMPTCgm4BBxnNMeVnFWwAejxG9JuAHwhqn9322gEqzseMzqHluInYER9kwKmP/toNrqsx6FElBK6qO+J0POnnqaZuhMauawiI0dHKhRUTze3n0zt4rT3/G1SC8LpWX/sIYP0nwdLDGR8B+q2YqBMyiip00XT9eZgxrcCheJHv06IpiE/kzyuTAd0p6UbaIrpRM+3Hxt71UkEHzC7XC1Ei6pRNegIkAAn9WJotMmW+eiIGes4UxFNwcVfngcYuatcBCUb+6oyFH0Pdh8EPv0lJxdDYzccsd9J5Tk17kz1R9isUqaNvxiDaH7cGxM+lCwDjEOfVd6B7/cRN9OGTbB5j/rvEgCasejRQvFULFdXo6bElbJh1mnb8bbWutfuOW/NibVIVO2jkLkv5zz6h1yJviO/hUk4sZNOdxaBXAulrwfLTe6I8SKojJY6KV3P/nyFnsHLVOFpWT0RnHeVzDE3mRiinFudTRZzh1lUEu/gNKVCrOGf/D6F8wtWSCoQpu2zilYSwnouCh6zSJa5cDppsiXjles6wEasA7X/lhfUAletQZFciexcs+4UoKXk9LcXgwozD5JCxQJnEi5mijVQXs1tbeVBV+FLjqIkch7hReaxozXhhx3z/dWaxF4CywuXpcjmYoiHsnH0sWSXvJEtGOzzgDdg+X8jTrbcdage8737tMhqNggFvibCxMfNDrk54Sioh6smG39DhRqPViFnrETSccnXNxBko3sUObkkBtHKaGPv79hnOH0weh9liY+YuSBEY8Qn757y7QwakB5L65/CsoxxDWMp+eulE/QGqyIT6HrRqDVhf3FbdWqO9MtJAVXSQp2DRCU+785jGpqadebjA0lCSboPJW0oOEvcfyTMA84JpMZFITiWfch+nHRdAcyQpllh/Igc8x6sgZpGe8S6AInLNDL9RazZyzRomWmEyc2At//MPvHleqDR3c1XsSjGv20CCI3Z5aQ3JuJRL12q+rNQXjARslQBk2YpDZvnXwDgKkwSrZqa9nR6qUP4s6AXiaMjN9wKZgbgy1PVay44m6fcuu2yT+J4Y');
INSERT INTO public.secret_key VALUES ('3d31cff0');
INSERT INTO public.sessions VALUES ('ses_292821703291e6ba33fa3f27e9b3adae', 'd9dca543ea3e34615b0f760b999eadf3cbafcd884411ad8b93818d8501eae145', 'shop', 'ann', '3d31cff0:S1tbV7afQjlVK0/AdCIYxmFu8SpAVdwaT+Vg4UgVEZPDq2Jnes+xcPCeDfqfg+X7mckslEbDt9be9oL7v7Rffc3mgimQCfCLWsFA9RwbV3+LO607SSgnECn13yLP0t8tfl1xo1DaUacMyC2N1m4HSQ5qTo2SEC9lLHIRXc3SmILLF4a8I1qN4Phqu/hHGulSF/XecRs', 1798227670853, NULL);
INSERT INTO public.token_leases VALUES ('stalled/b50384b6bcc77f32ba6ad81e0d83919f30e053c5ce01844b64b7881b416a5ea1', 'f1284ca4817397a3b6d69adb09bc5c01', 1798227716042);
INSERT INTO public.tokens VALUES ('default/14d233859240da01c89a7ce521ecaac578e7bf5b3503d61d58f35779d420fd75.link', 'default', '3d31cff0:5IxIAwCUn123jhWGL8n+v7w2DRDv6p/Ck68XNVnDIMTb3ED4Uy3i2ZGbha4NZpsPkK2Lg8GKAsk3W0IXirE', 1798228270056);
INSERT INTO public.tokens VALUES ('default/14d233859240da01c89a7ce521ecaac578e7bf5b3503d61d58f35779d420fd75', 'default', '3d31cff0:4MbVIfcpWcZyVNTIrpgGMcfVZPv8dmDZGjPEgvfuKXZ24tyEdIZKJySoaROtRUiDqcchyiYmqymTxOMC2wGFopLBCvqJgiJ2QXDqE+5Xz2pLWPqmdlk/HwiTsQQHtOW1l3bgVIz7VTwHstWQIC04k6vwVTOqgcRPyQBmkGXX7exxMYluF5dzBXlXBGyBUQd58RgApAgdfA3Mk0Q8KejsuYhX5fSUwum8Gy0+5fG356/jJuqebmgwuOhP0eZIkqxfXgOeJ8wvAFg/N8FjFOtfeavGetnc5FCUjvrtHEvJkQDP2SCRnIIWbKXsB9skdy64ZstVJzgKbb51y5y05ixoz4aF8rpbpCCwII7xQym3h8KcG5WaZRsHEKD+GWPBdY6AuYfiaYiR6bc9YaINtZe7JREbefBmSTWty0SPJ6lbSF47PeIIctOnD+Q51qDvLpFGp4UqC4N7Rb8iKNoB97yFJ1CuUZ4j3CTpWnR/b4V4qoKuXGDBawb53u80LR4JWQMzCSDQIdFqmzivrkmeL18H3r22gj3a30OoECoBj40D3adcZ2aaYv0ZXsK5MzLruuIeId481aQePb10ffgtMjVsHFdoMmE+1CuI8UrgAdojhBqNV4Phl1n3rPUOj+N5ysS+cnY1nJ/yt0UauHORPI41PD4s1xElbtCTW3jBUjRwLBL49UmF', NULL);
INSERT INTO public.tokens VALUES ('shop/7a11234f0cd0f19b3531be0685a845295ee27a96fc0e20d727f54baa25ea0bff', 'shop', '3d31cff0:35VSF8tYub2Bqblan1KEWflLdgDNqenPQ86yuOblD/Z5fPm7fkp54KUjF/p/MvIFTGA75Ea2/NCIVadjhvY+epilOLk1bYZMLaAsCKC8wvx987LNeiGMgaQC4iWquraCoivnArGKA3VfPXKSbdTUo/lt0REdPvIdoEKttBInz8NIhk7FG9FBw2goljHxgukOpkw5wQmXs4WwJtGXtkc4kMRyuPL8yhCc7JqaS02ryd3xgU7GFlCbcBeZ7rq0vj2ETsVZdzVH4dT9cdOf9u2ASJE8JBTkAA', NULL);
INSERT INTO public.tokens VALUES ('shop/8778953acc386ac547899c8165d75522a86a1a1b7d2d035340caeb15e5c6149d.link', 'shop', '3d31cff0:jfTRHN8aIWmCoBF0d6U/Q65lqY2pCw41vXsl1bYmK2QkEGCR/oHDJSHVv+sf0ULbXLFLiTGQ78e+fASbdCk', 1798228270349);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.audit_batches
    ADD CONSTRAINT audit_batches_id_key UNIQUE (id);
ALTER TABLE ONLY public.audit_batches
    ADD CONSTRAINT audit_batches_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (agent, id);
ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (agent, holder);
ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (agent, server);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.token_leases
    ADD CONSTRAINT token_leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
CREATE INDEX api_keys_by_agent ON public.api_keys USING btree (agent, id);
CREATE INDEX audit_by_bytes ON public.audit_batches USING btree (expires_at_bytes);
CREATE INDEX audit_by_expiry ON public.audit_batches USING btree (expires_at);
CREATE INDEX conversations_by_expiry ON public.conversations USING btree (expires_at);
CREATE INDEX sessions_by_agent ON public.sessions USING btree (agent, id);
CREATE INDEX sessions_by_expiry ON public.sessions USING btree (expires_at);
CREATE INDEX tokens_by_agent ON public.tokens USING btree (agent);
CREATE INDEX tokens_by_expiry ON public.tokens USING btree (expires_at);
