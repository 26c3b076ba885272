CREATE TABLE public.streamcheck_backfills (
    id text NOT NULL,
    dataset text NOT NULL,
    first_partition text NOT NULL,
    last_partition text NOT NULL,
    options text NOT NULL,
    after_sequence bigint NOT NULL,
    total integer NOT NULL,
    done integer NOT NULL,
    started_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.streamcheck_datasets (
    name text NOT NULL,
    holder text,
    token bigint DEFAULT '0'::bigint NOT NULL,
    sequence bigint DEFAULT '0'::bigint NOT NULL,
    newest_partition text,
    newest_written text,
    runs_pass bigint DEFAULT '0'::bigint NOT NULL,
    runs_warn bigint DEFAULT '0'::bigint NOT NULL,
    runs_fail bigint DEFAULT '0'::bigint NOT NULL,
    runs_error bigint DEFAULT '0'::bigint NOT NULL,
    runs_missing bigint DEFAULT '0'::bigint NOT NULL,
    run_seconds double precision DEFAULT '0'::double precision NOT NULL
);
CREATE TABLE public.streamcheck_facts (
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.streamcheck_holders (
    id text NOT NULL,
    is_worker boolean NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE public.streamcheck_landings (
    dataset text NOT NULL,
    partition text NOT NULL,
    origin text NOT NULL,
    received_at timestamp with time zone NOT NULL
);
CREATE TABLE public.streamcheck_metrics (
    dataset text NOT NULL,
    partition text NOT NULL,
    measured_at timestamp with time zone NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.streamcheck_outbox (
    dataset text NOT NULL,
    sequence bigint NOT NULL,
    holder text NOT NULL,
    is_failure boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.streamcheck_partitions (
    dataset text NOT NULL,
    partition text NOT NULL,
    starts_at timestamp with time zone NOT NULL,
    status text NOT NULL,
    sequence bigint NOT NULL,
    run_id text NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    published_faults text,
    unresolved text,
    unresolved_at timestamp with time zone,
    accepted_at timestamp with time zone,
    accepted_reason text
);
CREATE TABLE public.streamcheck_recommendations (
    id text NOT NULL,
    dataset text NOT NULL,
    first_partition text NOT NULL,
    last_partition text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    ruleset text NOT NULL
);
CREATE TABLE public.streamcheck_requests (
    run_id text NOT NULL,
    dataset text NOT NULL,
    partition text NOT NULL,
    slot text NOT NULL,
    started boolean NOT NULL,
    trigger text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    not_before timestamp with time zone NOT NULL,
    landing_id text,
    blocker text,
    blocked_on text,
    attempts integer NOT NULL,
    looks integer NOT NULL,
    crashes integer NOT NULL,
    alone boolean NOT NULL,
    backfill text,
    publish boolean NOT NULL,
    checks_only boolean NOT NULL,
    force boolean NOT NULL,
    ignore_order boolean NOT NULL
);
CREATE TABLE public.streamcheck_runs (
    dataset text NOT NULL,
    sequence bigint NOT NULL,
    run_id text NOT NULL,
    partition text NOT NULL,
    status text NOT NULL,
    trigger text NOT NULL,
    published boolean NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.streamcheck_version (
    version_num character varying(32) NOT NULL
);
INSERT INTO public.streamcheck_backfills VALUES ('4d597400-a0d5-4d55-995f-7bcd295fc743', 'orders', '2026-03-09', '2026-03-10', '{"reprocess": "none", "checks_only": false, "publish": false}', 0, 2, 2, '2026-03-15 01:00:00+00', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_backfills VALUES ('02caaef5-497f-4487-b682-e2b43ab68ccf', 'interrupted', '2026-03-01', '2026-03-02', '{"reprocess": "none", "checks_only": false, "publish": false}', 0, 2, 0, '2026-03-15 01:00:00+00', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_datasets VALUES ('customers', NULL, 2, 2, '2026-03-13', NULL, 2, 0, 0, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('everything', NULL, 1, 1, '2026-03-09', NULL, 1, 0, 0, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('clicks', NULL, 0, 0, NULL, NULL, 0, 0, 0, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('expected', NULL, 0, 0, NULL, NULL, 0, 0, 0, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('interrupted', NULL, 0, 0, NULL, NULL, 0, 0, 0, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('ordered', NULL, 1, 1, '2026-03-12', NULL, 0, 0, 1, 0, 0, 0);
INSERT INTO public.streamcheck_datasets VALUES ('orders', NULL, 3, 5, '2026-03-13', NULL, 3, 0, 2, 0, 0, 0);
INSERT INTO public.streamcheck_landings VALUES ('orders', '2026-03-11', 'landed/0/0@0', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_landings VALUES ('orders', '2026-03-12', 'landed/0/1@0', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_landings VALUES ('ordered', '2026-03-12', 'landed/0/2@0', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_landings VALUES ('ordered', '2026-03-13', 'landed/0/3@0', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_landings VALUES ('clicks', '2026-03-14', 'landed/0/4@0', '2026-03-15 01:00:00+00');
INSERT INTO public.streamcheck_metrics VALUES ('customers', '2026-03-12', '2026-03-13 01:00:00+00', '{"4869b45d7a5c86547b":3}');
INSERT INTO public.streamcheck_metrics VALUES ('customers', '2026-03-13', '2026-03-14 01:00:00+00', '{"4869b45d7a5c86547b":4}');
INSERT INTO public.streamcheck_metrics VALUES ('orders', '2026-03-09', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
INSERT INTO public.streamcheck_metrics VALUES ('orders', '2026-03-10', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-09', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"f1e6fee9533725d5b1":406,"cede1bdefd8f25ec4c":2,"1f48cea2b5a1e9e5d9":["tuple",[["tuple",[["tuple",["eu"]],2]],["tuple",[["tuple",["us"]],2]]]],"570656671dd892779e":101.5,"f411c778a09f43fa83":["tuple",[4]],"6eff7023e364a422df":["tuple",[4,4]],"4254af43906e39dff7":["tuple",[4,4]],"f8d9a1c8f686197029":100,"1de746db01dba99877":103,"fb05665122191a9ba7":1,"0d1c648fdfc3aef6f5":["tuple",[4,4]],"8d6b740ee5e00c4e96":2,"7e06332b3cc7fb1e39":["tuple",[["tuple",["id","int","integer"]],["tuple",["customer_id","int","integer"]],["tuple",["amount","int","integer"]],["tuple",["region","text","text"]],["tuple",["ds","text","text"]]]],"44b7daf2beb4c0c22c":0,"e8ee15fe0d89696606":["tuple",[4,4,4,0]],"5ecdc55632de97fb41":["tuple",[0,2,4,0]],"36d0562ad28b55ec44":0.6931471805599453,"f3118117341de49653":["Fraction","203/2"],"92fde9ae97b5f73d48":406,"59a802e6357d907fbd":["tuple",[1.25,0.0,2.5625]],"c610a86d0e357adf29":0,"ceb70aa1e3853e44b8":["tuple",[["Fraction","403/4"],["Fraction","409/4"]]],"0636164bf1d4dd6db3":["tuple",[1.25,1.25,1.25]],"08b1294a75e5e2de03":["tuple",[4,4,4,0]],"90f6d2cd736b64237f":["tuple",[4,4]],"d76c9b6b4c56ad4daf":["tuple",[2,2]],"8112b6890e03341b0b":["tuple",[4,4]],"6cb72c1361b6a0c179":["tuple",[100,103]],"ea92f1e42a5d94eeef":["tuple",[4,4]],"ff8119b6d5e87be88f":["tuple",[4,4]],"bd81fdca33f65ac24c":["tuple",[4,4]],"40873b652294343e39":["tuple",[4,4]],"668c0fd55921de4ae1":["tuple",[4,4]],"d7417a6ee2987a3d84":103,"4c8b791481258872fd":["tuple",[4,4]],"605bdc692e3d048266":["tuple",[4,4]],"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-04', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-06', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-02', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"f1e6fee9533725d5b1":406,"cede1bdefd8f25ec4c":2,"1f48cea2b5a1e9e5d9":["tuple",[["tuple",[["tuple",["eu"]],2]],["tuple",[["tuple",["us"]],2]]]],"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-05', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-01', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-08', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-07', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('everything', '2026-03-03', '2026-03-15 01:00:00+00', '{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO public.streamcheck_metrics VALUES ('orders', '2026-03-11', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO public.streamcheck_metrics VALUES ('orders', '2026-03-12', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO public.streamcheck_metrics VALUES ('ordered', '2026-03-12', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO public.streamcheck_metrics VALUES ('orders', '2026-03-13', '2026-03-15 01:00:00+00', '{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
INSERT INTO public.streamcheck_outbox VALUES ('orders', 5, '0033ea318234459496e77cc41973fad0', false, '2026-03-15 01:00:00+00', '\x7b22736368656d615f76657273696f6e223a312c2272756e5f6964223a2262383631343536362d376263382d343937382d383437372d646361343331326338363831222c2264617461736574223a226f7264657273222c22706172746974696f6e223a22323032362d30332d3133222c22737461747573223a2270617373222c2273657175656e6365223a352c226964223a6e756c6c2c226f776e6572223a6e756c6c2c2272756e626f6f6b223a6e756c6c2c226368616e6765223a227265636f7665726564222c2274726967676572223a226d616e75616c222c2273636f7265223a312e302c226d657373616765223a22222c22737461727465645f6174223a22323032362d30332d31355430313a30303a30305a222c2266696e69736865645f6174223a22323032362d30332d31355430313a30303a30305a222c227374657073223a5b5d2c22636865636b73223a5b7b226e616d65223a226e6f745f656d707479222c226974656d223a22726f7773222c2274797065223a226e6f745f656d707479222c22737461747573223a2270617373222c227365766572697479223a226572726f72222c2276616c7565223a342c227265666572656e6365223a6e756c6c2c227265666572656e63655f706172746974696f6e223a6e756c6c2c226578706563746564223a223e2030222c226d657373616765223a223420726f7773222c226d657472696373223a7b7d2c226c6162656c73223a7b7d7d2c7b226e616d65223a22616d6f756e7473222c226974656d223a22706f736974697665222c2274797065223a227461626c65222c22737461747573223a2270617373222c227365766572697479223a226572726f72222c2276616c7565223a302c227265666572656e6365223a6e756c6c2c227265666572656e63655f706172746974696f6e223a6e756c6c2c226578706563746564223a22616d6f756e74203e3d2030222c226d657373616765223a22616d6f756e74203e3d20302069732074727565206f66203420726f7773222c226d657472696373223a7b7d2c226c6162656c73223a7b7d7d5d2c226d657472696373223a7b7d7d');
INSERT INTO public.streamcheck_partitions VALUES ('customers', '2026-03-12', '2026-03-12 00:00:00+00', 'pass', 1, '836510e9-3c1b-43a4-ba4b-6e51c240ced5', '2026-03-13 01:00:00+00', '', NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('customers', '2026-03-13', '2026-03-13 00:00:00+00', 'pass', 2, 'ecbec82b-b8b0-4b2c-9786-65b8c10024e8', '2026-03-14 01:00:00+00', '', NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('orders', '2026-03-09', '2026-03-09 00:00:00+00', 'pass', 1, 'efb15d4f-1bea-464e-85fd-8cb683bf70e8', '2026-03-15 01:00:00+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('orders', '2026-03-10', '2026-03-10 00:00:00+00', 'pass', 2, '932c575c-b4cc-4826-a911-12eb299eb686', '2026-03-15 01:00:00+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('everything', '2026-03-09', '2026-03-08 23:00:00+00', 'pass', 1, '51d31533-df72-4f9e-871f-cbf4e51f110e', '2026-03-15 01:00:00+00', '', NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('orders', '2026-03-12', '2026-03-12 00:00:00+00', 'fail', 4, 'ccff8860-465d-4062-8b52-a645f6036aeb', '2026-03-15 01:00:00+00', '5bbfd0faf129', 'fail', '2026-03-15 01:00:00+00', NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('ordered', '2026-03-12', '2026-03-12 00:00:00+00', 'fail', 1, '13e8b22f-81c7-4c49-8cea-88181d68cfac', '2026-03-15 01:00:00+00', '5bbfd0faf129', 'fail', '2026-03-15 01:00:00+00', NULL, NULL);
INSERT INTO public.streamcheck_partitions VALUES ('orders', '2026-03-11', '2026-03-11 00:00:00+00', 'fail', 3, 'e449aea4-b236-4317-803f-e75ff67a3918', '2026-03-15 01:00:00+00', '5bbfd0faf129', NULL, NULL, '2026-03-15 01:00:00+00', 'a refund, and it''s real');
INSERT INTO public.streamcheck_partitions VALUES ('orders', '2026-03-13', '2026-03-13 00:00:00+00', 'pass', 5, 'b8614566-7bc8-4978-8477-dca4312c8681', '2026-03-15 01:00:00+00', '', NULL, NULL, NULL, NULL);
INSERT INTO public.streamcheck_recommendations VALUES ('c1fd9e155f35', 'orders', '2026-03-01', '2026-03-10', '2026-03-15 01:00:00+00', 'Rules = [IsComplete "id"]');
INSERT INTO public.streamcheck_requests VALUES ('200bcf83-c40a-45c2-ba42-2b867482d860', 'expected', '2026-03-14', 'deadline', false, 'deadline', '2026-03-15 01:00:00+00', '2026-03-15 06:00:00+00', NULL, NULL, NULL, 0, 0, 0, false, NULL, true, false, false, false);
INSERT INTO public.streamcheck_requests VALUES ('8d7dcc83-1e3f-4dfe-966e-ff584ab671cd', 'clicks', '2026-03-14', 'live', false, 'event', '2026-03-15 01:00:00+00', '2026-03-15 01:05:00+00', 'load-7', NULL, NULL, 0, 0, 0, false, NULL, true, false, false, false);
INSERT INTO public.streamcheck_requests VALUES ('6ad67a8b-c515-47a9-a89e-899dc25090e1', 'ordered', '2026-03-13', 'live', false, 'event', '2026-03-15 01:00:00+00', '2026-03-15 01:15:00+00', NULL, 'waiting for ordered 2026-03-12, which failed', '2026-03-12', 0, 0, 0, false, NULL, true, false, false, false);
INSERT INTO public.streamcheck_requests VALUES ('183d6ae3-c8b9-4db8-8d2b-63ec02ad3df9', 'interrupted', '2026-03-02', 'gone', false, 'backfill', '2026-03-15 01:00:00+00', '2026-03-15 01:00:00+00', NULL, NULL, NULL, 0, 0, 0, false, '02caaef5-497f-4487-b682-e2b43ab68ccf', false, false, false, false);
INSERT INTO public.streamcheck_requests VALUES ('42421eca-4569-4e4f-8952-95dd605e9f5c', 'interrupted', '2026-03-01', 'gone', true, 'backfill', '2026-03-15 01:00:00+00', '2026-03-15 01:00:00+00', NULL, NULL, NULL, 0, 0, 1, false, '02caaef5-497f-4487-b682-e2b43ab68ccf', false, false, false, false);
INSERT INTO public.streamcheck_runs VALUES ('customers', 1, '836510e9-3c1b-43a4-ba4b-6e51c240ced5', '2026-03-12', 'pass', 'manual', true, '2026-03-13 01:00:00+00', '{"schema_version":1,"run_id":"836510e9-3c1b-43a4-ba4b-6e51c240ced5","dataset":"customers","partition":"2026-03-12","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-13T01:00:00Z","finished_at":"2026-03-13T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":3,"reference":null,"reference_partition":null,"expected":"> 0","message":"3 rows","metrics":{},"labels":{}},{"name":"growth","item":"RowCount > max(last(3))","type":"dqdl","status":"skip","severity":"error","value":3,"reference":null,"reference_partition":null,"expected":"> max(last(3))","message":"RowCount is 3; there is no earlier partition to compare with yet","metrics":{"Dataset.*.RowCount":3},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('customers', 2, 'ecbec82b-b8b0-4b2c-9786-65b8c10024e8', '2026-03-13', 'pass', 'manual', true, '2026-03-14 01:00:00+00', '{"schema_version":1,"run_id":"ecbec82b-b8b0-4b2c-9786-65b8c10024e8","dataset":"customers","partition":"2026-03-13","status":"pass","sequence":2,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-14T01:00:00Z","finished_at":"2026-03-14T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"growth","item":"RowCount > max(last(3))","type":"dqdl","status":"pass","severity":"error","value":4,"reference":3,"reference_partition":null,"expected":"> max(last(3))","message":"RowCount is 4, which is > 3","metrics":{"Dataset.*.RowCount":4},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('orders', 1, 'efb15d4f-1bea-464e-85fd-8cb683bf70e8', '2026-03-09', 'pass', 'backfill', false, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"efb15d4f-1bea-464e-85fd-8cb683bf70e8","dataset":"orders","partition":"2026-03-09","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"backfill","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('orders', 2, '932c575c-b4cc-4826-a911-12eb299eb686', '2026-03-10', 'pass', 'backfill', false, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"932c575c-b4cc-4826-a911-12eb299eb686","dataset":"orders","partition":"2026-03-10","status":"pass","sequence":2,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"backfill","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('everything', 1, '51d31533-df72-4f9e-871f-cbf4e51f110e', '2026-03-09', 'pass', 'manual', true, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"51d31533-df72-4f9e-871f-cbf4e51f110e","dataset":"everything","partition":"2026-03-09","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"volume","item":"COUNT(*)","type":"interval","status":"pass","severity":"error","value":4,"reference":4,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"COUNT(*) stayed at 4: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"volume","item":"SUM(amount)","type":"interval","status":"pass","severity":"error","value":406,"reference":406,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"SUM(amount) stayed at 406: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"volume","item":"COUNT(DISTINCT region)","type":"interval","status":"pass","severity":"error","value":2,"reference":2,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"COUNT(DISTINCT region) stayed at 2: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"regions","item":"COUNT(*)","type":"interval","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"2 segments as expected","metrics":{},"labels":{}},{"name":"usual","item":"AVG(amount)","type":"anomaly","status":"pass","severity":"error","value":101.5,"reference":101.5,"reference_partition":null,"expected":"between 78.08 and 131.95","message":"AVG(amount) is 101.5, within the expected range of 78.08 to 131.95","metrics":{},"labels":{},"expected_range":[78.08,131.95]},{"name":"some","item":"query","type":"sql","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"true or non-zero","message":"the query returned 4","metrics":{},"labels":{}},{"name":"columns","item":"id.null_check","type":"column","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"the number of NULLs in id is 0","metrics":{},"labels":{}},{"name":"columns","item":"id.unique_check","type":"column","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"the number of surplus duplicates in id is 0","metrics":{},"labels":{}},{"name":"columns","item":"id.distinct_check","type":"column","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":">= 1","message":"the number of distinct values in id is 4","metrics":{},"labels":{}},{"name":"columns","item":"amount.min","type":"column","status":"pass","severity":"error","value":100,"reference":null,"reference_partition":null,"expected":">= 0","message":"the minimum of amount is 100","metrics":{},"labels":{}},{"name":"columns","item":"amount.max","type":"column","status":"pass","severity":"error","value":103,"reference":null,"reference_partition":null,"expected":"<= 1000","message":"the maximum of amount is 103","metrics":{},"labels":{}},{"name":"rows","item":"enough","type":"table","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"COUNT(*) > 1","message":"COUNT(*) > 1 is true","metrics":{},"labels":{}},{"name":"rows","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount > 0","message":"amount > 0 is true of 4 rows","metrics":{},"labels":{}},{"name":"rules","item":"RowCount > 0 where \"region = ''eu''\"","type":"dqdl","status":"pass","severity":"error","value":2,"reference":null,"reference_partition":null,"expected":"> 0","message":"RowCount is 2","metrics":{"Dataset.*.RowCount":2},"labels":{}},{"name":"rules","item":"ColumnCount = 5","type":"dqdl","status":"pass","severity":"error","value":5,"reference":null,"reference_partition":null,"expected":"= 5","message":"ColumnCount is 5","metrics":{"Dataset.*.ColumnCount":5},"labels":{}},{"name":"rules","item":"IsComplete \"id\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows are NULL","metrics":{"Column.id.Completeness":1},"labels":{}},{"name":"rules","item":"IsPrimaryKey \"id\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows have a repeated key or a NULL in it","metrics":{"Column.id.Uniqueness":1,"Column.id.Completeness":1},"labels":{}},{"name":"rules","item":"Uniqueness \"region\" < 1","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"< 1","message":"Uniqueness of region is 0 (4 of 4 rows share their value with another)","metrics":{"Column.region.Uniqueness":0},"labels":{}},{"name":"rules","item":"Entropy \"region\" > 0","type":"dqdl","status":"pass","severity":"error","value":0.6931471805599453,"reference":null,"reference_partition":null,"expected":"> 0","message":"Entropy of region is 0.693147","metrics":{"Column.region.Entropy":0.6931471805599453},"labels":{}},{"name":"rules","item":"Mean \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":101.5,"reference":null,"reference_partition":null,"expected":"> 0","message":"Mean of amount is 101.5","metrics":{"Column.amount.Mean":101.5},"labels":{}},{"name":"rules","item":"Sum \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":406,"reference":null,"reference_partition":null,"expected":"> 0","message":"Sum of amount is 406","metrics":{"Column.amount.Sum":406},"labels":{}},{"name":"rules","item":"StandardDeviation \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1.118033988749895,"reference":null,"reference_partition":null,"expected":"> 0","message":"StandardDeviation of amount is 1.11803","metrics":{"Column.amount.StandardDeviation":1.118033988749895},"labels":{}},{"name":"rules","item":"ZerosCount \"amount\" = 0","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"ZerosCount of amount is 0","metrics":{"Column.amount.ZerosCount":0},"labels":{}},{"name":"rules","item":"InterquartileRange \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1.5,"reference":null,"reference_partition":null,"expected":"> 0","message":"InterquartileRange of amount is 1.5","metrics":{"Column.amount.InterquartileRange":1.5},"labels":{}},{"name":"rules","item":"Skewness \"amount\" < 5","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"< 5","message":"Skewness of amount is 0","metrics":{"Column.amount.Skewness":0},"labels":{}},{"name":"rules","item":"ColumnCorrelation \"id\" \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> 0","message":"ColumnCorrelation of id,amount is 1","metrics":{"Multicolumn.id,amount.ColumnCorrelation":1},"labels":{}},{"name":"rules","item":"DuplicateRowCount = 0","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"DuplicateRowCount is 0","metrics":{"Dataset.*.DuplicateRowCount":0},"labels":{}},{"name":"rules","item":"ColumnLength \"region\" = 2","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 2","message":"0 of 4 rows have a length that is not 2","metrics":{"Column.region.MinimumLength":2,"Column.region.MaximumLength":2,"Column.region.LengthCompliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"amount\" between 0 and 1000","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"between 0 and 1000","message":"0 of 4 rows have a value that is not between 0 and 1000","metrics":{"Column.amount.Minimum":100,"Column.amount.Maximum":103,"Column.amount.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"region\" in [\"eu\", \"us\", NULL]","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"in [\"eu\", \"us\", NULL]","message":"0 of 4 rows have a value that is not in [\"eu\", \"us\", NULL]","metrics":{"Column.region.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"region\" matches \"[a-z]+\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"matches \"[a-z]+\"","message":"0 of 4 rows do not match \"[a-z]+\"","metrics":{"Column.region.PatternMatch":1},"labels":{}},{"name":"rules","item":"ColumnValues \"ds\" > \"2026-01-01\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> \"2026-01-01\"","message":"0 of 4 rows have a value that is not > \"2026-01-01\"","metrics":{"Column.ds.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"ds\" > (now() - 30 days)","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> (now() - 30 days)","message":"0 of 4 rows have a value that is not > (now() - 30 days)","metrics":{"Column.ds.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnDataType \"ds\" = \"Date\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= \"Date\"","message":"0 of 4 rows have a type that is not \"Date\"","metrics":{"Column.ds.ColumnDataType.Compliance":1},"labels":{}},{"name":"rules","item":"CustomSql \"select max(amount) from primary\" > 0","type":"dqdl","status":"pass","severity":"error","value":103,"reference":null,"reference_partition":null,"expected":"> 0","message":"CustomSQL is 103","metrics":{"Dataset.*.CustomSQL":103},"labels":{}},{"name":"rules","item":"CustomSql \"select id from primary where amount > 0\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows are not returned by the query","metrics":{"Dataset.*.CustomSQL.Compliance":1},"labels":{}},{"name":"rules","item":"ReferentialIntegrity \"customer_id\" \"customers.id\" = 1","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"ReferentialIntegrity is 1 (0 of 4 rows have no match in customers)","metrics":{"Column.customers.ReferentialIntegrity":1},"labels":{}},{"name":"rules","item":"DetectAnomalies \"Distribution\" \"region\"","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"within the forecast range","message":"2 common values as expected, and no other stands out","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('orders', 3, 'e449aea4-b236-4317-803f-e75ff67a3918', '2026-03-11', 'fail', 'event', true, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"e449aea4-b236-4317-803f-e75ff67a3918","dataset":"orders","partition":"2026-03-11","status":"fail","sequence":3,"id":null,"owner":null,"runbook":null,"change":"new","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-11'' AND \"ds\" < ''2026-03-12'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('orders', 4, 'ccff8860-465d-4062-8b52-a645f6036aeb', '2026-03-12', 'fail', 'event', true, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"ccff8860-465d-4062-8b52-a645f6036aeb","dataset":"orders","partition":"2026-03-12","status":"fail","sequence":4,"id":null,"owner":null,"runbook":null,"change":"ongoing","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-12'' AND \"ds\" < ''2026-03-13'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('ordered', 1, '13e8b22f-81c7-4c49-8cea-88181d68cfac', '2026-03-12', 'fail', 'event', true, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"13e8b22f-81c7-4c49-8cea-88181d68cfac","dataset":"ordered","partition":"2026-03-12","status":"fail","sequence":1,"id":null,"owner":null,"runbook":null,"change":"new","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-12'' AND \"ds\" < ''2026-03-13'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO public.streamcheck_runs VALUES ('orders', 5, 'b8614566-7bc8-4978-8477-dca4312c8681', '2026-03-13', 'pass', 'manual', true, '2026-03-15 01:00:00+00', '{"schema_version":1,"run_id":"b8614566-7bc8-4978-8477-dca4312c8681","dataset":"orders","partition":"2026-03-13","status":"pass","sequence":5,"id":null,"owner":null,"runbook":null,"change":"recovered","trigger":"manual","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO public.streamcheck_version VALUES ('0001');
ALTER TABLE ONLY public.streamcheck_backfills
    ADD CONSTRAINT streamcheck_backfills_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.streamcheck_datasets
    ADD CONSTRAINT streamcheck_datasets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.streamcheck_facts
    ADD CONSTRAINT streamcheck_facts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.streamcheck_holders
    ADD CONSTRAINT streamcheck_holders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.streamcheck_landings
    ADD CONSTRAINT streamcheck_landings_pkey PRIMARY KEY (dataset, partition, origin);
ALTER TABLE ONLY public.streamcheck_metrics
    ADD CONSTRAINT streamcheck_metrics_pkey PRIMARY KEY (dataset, partition);
ALTER TABLE ONLY public.streamcheck_outbox
    ADD CONSTRAINT streamcheck_outbox_pkey PRIMARY KEY (dataset, sequence);
ALTER TABLE ONLY public.streamcheck_partitions
    ADD CONSTRAINT streamcheck_partitions_pkey PRIMARY KEY (dataset, partition);
ALTER TABLE ONLY public.streamcheck_recommendations
    ADD CONSTRAINT streamcheck_recommendations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.streamcheck_requests
    ADD CONSTRAINT streamcheck_requests_fold UNIQUE (dataset, partition, slot, started);
ALTER TABLE ONLY public.streamcheck_requests
    ADD CONSTRAINT streamcheck_requests_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.streamcheck_runs
    ADD CONSTRAINT streamcheck_runs_pkey PRIMARY KEY (dataset, sequence);
ALTER TABLE ONLY public.streamcheck_version
    ADD CONSTRAINT streamcheck_version_pkc PRIMARY KEY (version_num);
CREATE INDEX streamcheck_partitions_unresolved ON public.streamcheck_partitions USING btree (unresolved_at) WHERE (unresolved_at IS NOT NULL);
CREATE UNIQUE INDEX streamcheck_runs_by_id ON public.streamcheck_runs USING btree (run_id);
CREATE INDEX streamcheck_runs_by_partition ON public.streamcheck_runs USING btree (dataset, partition);
