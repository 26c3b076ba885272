BEGIN TRANSACTION;
CREATE TABLE streamcheck_backfills (
	id TEXT NOT NULL, 
	dataset TEXT NOT NULL, 
	first_partition TEXT NOT NULL, 
	last_partition TEXT NOT NULL, 
	options TEXT NOT NULL, 
	after_sequence BIGINT NOT NULL, 
	total INTEGER NOT NULL, 
	done INTEGER NOT NULL, 
	started_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "streamcheck_backfills" VALUES('11618dbd-2146-4797-9286-3585e0e5b66f','orders','2026-03-09','2026-03-10','{"reprocess": "none", "checks_only": false, "publish": false}',0,2,2,'2026-03-15 01:00:00.000000','2026-03-15 01:00:00.000000');
INSERT INTO "streamcheck_backfills" VALUES('19b1576e-e547-4a69-8174-77982300cd14','interrupted','2026-03-01','2026-03-02','{"reprocess": "none", "checks_only": false, "publish": false}',0,2,0,'2026-03-15 01:00:00.000000','2026-03-15 01:00:00.000000');
CREATE TABLE streamcheck_datasets (
	name TEXT NOT NULL, 
	holder TEXT, 
	token BIGINT DEFAULT '0' NOT NULL, 
	sequence BIGINT DEFAULT '0' NOT NULL, 
	newest_partition TEXT, 
	newest_written TEXT, 
	runs_pass BIGINT DEFAULT '0' NOT NULL, 
	runs_warn BIGINT DEFAULT '0' NOT NULL, 
	runs_fail BIGINT DEFAULT '0' NOT NULL, 
	runs_error BIGINT DEFAULT '0' NOT NULL, 
	runs_missing BIGINT DEFAULT '0' NOT NULL, 
	run_seconds DOUBLE DEFAULT '0' NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "streamcheck_datasets" VALUES('customers',NULL,2,2,'2026-03-13',NULL,2,0,0,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('orders',NULL,3,5,'2026-03-13',NULL,3,0,2,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('everything',NULL,1,1,'2026-03-09',NULL,1,0,0,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('clicks',NULL,0,0,NULL,NULL,0,0,0,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('expected',NULL,0,0,NULL,NULL,0,0,0,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('interrupted',NULL,0,0,NULL,NULL,0,0,0,0,0,0.0);
INSERT INTO "streamcheck_datasets" VALUES('ordered',NULL,1,1,'2026-03-12',NULL,0,0,1,0,0,0.0);
CREATE TABLE streamcheck_facts (
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE streamcheck_holders (
	id TEXT NOT NULL, 
	is_worker BOOLEAN NOT NULL, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE streamcheck_landings (
	dataset TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	PRIMARY KEY (dataset, partition, origin)
)
 WITHOUT ROWID

;
INSERT INTO "streamcheck_landings" VALUES('clicks','2026-03-14','landed/0/4@0','2026-03-15 01:00:00.000000');
INSERT INTO "streamcheck_landings" VALUES('ordered','2026-03-12','landed/0/2@0','2026-03-15 01:00:00.000000');
INSERT INTO "streamcheck_landings" VALUES('ordered','2026-03-13','landed/0/3@0','2026-03-15 01:00:00.000000');
INSERT INTO "streamcheck_landings" VALUES('orders','2026-03-11','landed/0/0@0','2026-03-15 01:00:00.000000');
INSERT INTO "streamcheck_landings" VALUES('orders','2026-03-12','landed/0/1@0','2026-03-15 01:00:00.000000');
CREATE TABLE streamcheck_metrics (
	dataset TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	measured_at DATETIME NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (dataset, partition)
);
INSERT INTO "streamcheck_metrics" VALUES('customers','2026-03-12','2026-03-13 01:00:00.000000','{"4869b45d7a5c86547b":3}');
INSERT INTO "streamcheck_metrics" VALUES('customers','2026-03-13','2026-03-14 01:00:00.000000','{"4869b45d7a5c86547b":4}');
INSERT INTO "streamcheck_metrics" VALUES('orders','2026-03-09','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
INSERT INTO "streamcheck_metrics" VALUES('orders','2026-03-10','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-09','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"f1e6fee9533725d5b1":406,"cede1bdefd8f25ec4c":2,"1f48cea2b5a1e9e5d9":["tuple",[["tuple",[["tuple",["eu"]],2]],["tuple",[["tuple",["us"]],2]]]],"570656671dd892779e":101.5,"f411c778a09f43fa83":["tuple",[4]],"6eff7023e364a422df":["tuple",[4,4]],"4254af43906e39dff7":["tuple",[4,4]],"f8d9a1c8f686197029":100,"1de746db01dba99877":103,"fb05665122191a9ba7":1,"0d1c648fdfc3aef6f5":["tuple",[4,4]],"8d6b740ee5e00c4e96":2,"7e06332b3cc7fb1e39":["tuple",[["tuple",["id","int","integer"]],["tuple",["customer_id","int","integer"]],["tuple",["amount","int","integer"]],["tuple",["region","text","text"]],["tuple",["ds","text","text"]]]],"44b7daf2beb4c0c22c":0,"e8ee15fe0d89696606":["tuple",[4,4,4,0]],"5ecdc55632de97fb41":["tuple",[0,2,4,0]],"36d0562ad28b55ec44":0.6931471805599453,"f3118117341de49653":["Fraction","203/2"],"92fde9ae97b5f73d48":406,"59a802e6357d907fbd":["tuple",[1.25,0.0,2.5625]],"c610a86d0e357adf29":0,"ceb70aa1e3853e44b8":["tuple",[["Fraction","403/4"],["Fraction","409/4"]]],"0636164bf1d4dd6db3":["tuple",[1.25,1.25,1.25]],"08b1294a75e5e2de03":["tuple",[4,4,4,0]],"90f6d2cd736b64237f":["tuple",[4,4]],"d76c9b6b4c56ad4daf":["tuple",[2,2]],"8112b6890e03341b0b":["tuple",[4,4]],"6cb72c1361b6a0c179":["tuple",[100,103]],"ea92f1e42a5d94eeef":["tuple",[4,4]],"ff8119b6d5e87be88f":["tuple",[4,4]],"bd81fdca33f65ac24c":["tuple",[4,4]],"40873b652294343e39":["tuple",[4,4]],"668c0fd55921de4ae1":["tuple",[4,4]],"d7417a6ee2987a3d84":103,"4c8b791481258872fd":["tuple",[4,4]],"605bdc692e3d048266":["tuple",[4,4]],"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-04','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-06','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-02','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"f1e6fee9533725d5b1":406,"cede1bdefd8f25ec4c":2,"1f48cea2b5a1e9e5d9":["tuple",[["tuple",[["tuple",["eu"]],2]],["tuple",[["tuple",["us"]],2]]]],"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-05','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-01','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-08','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-07','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('everything','2026-03-03','2026-03-15 01:00:00.000000','{"ee5c36a996febf66f2":4,"570656671dd892779e":101.5,"3aa5f40e5a65e8cbbe":["tuple",[4,0,["tuple",["''eu''","''us''"]],["tuple",[2,2]]]]}');
INSERT INTO "streamcheck_metrics" VALUES('orders','2026-03-11','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO "streamcheck_metrics" VALUES('orders','2026-03-12','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO "streamcheck_metrics" VALUES('ordered','2026-03-12','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[3,4]]}');
INSERT INTO "streamcheck_metrics" VALUES('orders','2026-03-13','2026-03-15 01:00:00.000000','{"79a358cd12e17c3820":4,"0a5f50b3eb918ac25c":["tuple",[4,4]]}');
CREATE TABLE streamcheck_outbox (
	dataset TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	holder TEXT NOT NULL, 
	is_failure BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (dataset, sequence)
);
INSERT INTO "streamcheck_outbox" VALUES('orders',5,'94a8fe1b36d24649af69bd238d139205',0,'2026-03-15 01:00:00.000000',X'7B22736368656D615F76657273696F6E223A312C2272756E5F6964223A2235366261303939372D656464302D346362332D393833322D666430393934323338666365222C2264617461736574223A226F7264657273222C22706172746974696F6E223A22323032362D30332D3133222C22737461747573223A2270617373222C2273657175656E6365223A352C226964223A6E756C6C2C226F776E6572223A6E756C6C2C2272756E626F6F6B223A6E756C6C2C226368616E6765223A227265636F7665726564222C2274726967676572223A226D616E75616C222C2273636F7265223A312E302C226D657373616765223A22222C22737461727465645F6174223A22323032362D30332D31355430313A30303A30305A222C2266696E69736865645F6174223A22323032362D30332D31355430313A30303A30305A222C227374657073223A5B5D2C22636865636B73223A5B7B226E616D65223A226E6F745F656D707479222C226974656D223A22726F7773222C2274797065223A226E6F745F656D707479222C22737461747573223A2270617373222C227365766572697479223A226572726F72222C2276616C7565223A342C227265666572656E6365223A6E756C6C2C227265666572656E63655F706172746974696F6E223A6E756C6C2C226578706563746564223A223E2030222C226D657373616765223A223420726F7773222C226D657472696373223A7B7D2C226C6162656C73223A7B7D7D2C7B226E616D65223A22616D6F756E7473222C226974656D223A22706F736974697665222C2274797065223A227461626C65222C22737461747573223A2270617373222C227365766572697479223A226572726F72222C2276616C7565223A302C227265666572656E6365223A6E756C6C2C227265666572656E63655F706172746974696F6E223A6E756C6C2C226578706563746564223A22616D6F756E74203E3D2030222C226D657373616765223A22616D6F756E74203E3D20302069732074727565206F66203420726F7773222C226D657472696373223A7B7D2C226C6162656C73223A7B7D7D5D2C226D657472696373223A7B7D7D');
CREATE TABLE streamcheck_partitions (
	dataset TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	starts_at DATETIME NOT NULL, 
	status TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	run_id TEXT NOT NULL, 
	finished_at DATETIME NOT NULL, 
	published_faults TEXT, 
	unresolved TEXT, 
	unresolved_at DATETIME, 
	accepted_at DATETIME, 
	accepted_reason TEXT, 
	PRIMARY KEY (dataset, partition)
)
 WITHOUT ROWID

;
INSERT INTO "streamcheck_partitions" VALUES('customers','2026-03-12','2026-03-12 00:00:00.000000','pass',1,'dd46aba6-c6f4-40a5-9590-e8919d19746e','2026-03-13 01:00:00.000000','',NULL,NULL,NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('customers','2026-03-13','2026-03-13 00:00:00.000000','pass',2,'8e6b4846-2157-4772-9e6f-f5fd5a2a57c6','2026-03-14 01:00:00.000000','',NULL,NULL,NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('everything','2026-03-09','2026-03-08 23:00:00.000000','pass',1,'30cc522f-da00-4969-bdcb-d0be4cde4bb3','2026-03-15 01:00:00.000000','',NULL,NULL,NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('ordered','2026-03-12','2026-03-12 00:00:00.000000','fail',1,'5d82f1b1-fb0e-4911-9ed5-21ab1f5bdfdb','2026-03-15 01:00:00.000000','5bbfd0faf129','fail','2026-03-15 01:00:00.000000',NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('orders','2026-03-09','2026-03-09 00:00:00.000000','pass',1,'2d0045e8-54af-4cf6-9a56-105a515984e4','2026-03-15 01:00:00.000000',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('orders','2026-03-10','2026-03-10 00:00:00.000000','pass',2,'453583fa-6cda-45db-9f6f-a7373dc0c577','2026-03-15 01:00:00.000000',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('orders','2026-03-11','2026-03-11 00:00:00.000000','fail',3,'f43a33f4-8816-4cd9-8ccd-c4996ca2af9d','2026-03-15 01:00:00.000000','5bbfd0faf129',NULL,NULL,'2026-03-15 01:00:00.000000','a refund, and it''s real');
INSERT INTO "streamcheck_partitions" VALUES('orders','2026-03-12','2026-03-12 00:00:00.000000','fail',4,'a9e2b99b-d97c-49bf-95c1-8c5b8d893b73','2026-03-15 01:00:00.000000','5bbfd0faf129','fail','2026-03-15 01:00:00.000000',NULL,NULL);
INSERT INTO "streamcheck_partitions" VALUES('orders','2026-03-13','2026-03-13 00:00:00.000000','pass',5,'56ba0997-edd0-4cb3-9832-fd0994238fce','2026-03-15 01:00:00.000000','',NULL,NULL,NULL,NULL);
CREATE TABLE streamcheck_recommendations (
	id TEXT NOT NULL, 
	dataset TEXT NOT NULL, 
	first_partition TEXT NOT NULL, 
	last_partition TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	ruleset TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "streamcheck_recommendations" VALUES('aa26ddf2b5e5','orders','2026-03-01','2026-03-10','2026-03-15 01:00:00.000000','Rules = [IsComplete "id"]');
CREATE TABLE streamcheck_requests (
	run_id TEXT NOT NULL, 
	dataset TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	started BOOLEAN NOT NULL, 
	"trigger" TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	not_before DATETIME NOT NULL, 
	landing_id TEXT, 
	blocker TEXT, 
	blocked_on TEXT, 
	attempts INTEGER NOT NULL, 
	looks INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	alone BOOLEAN NOT NULL, 
	backfill TEXT, 
	publish BOOLEAN NOT NULL, 
	checks_only BOOLEAN NOT NULL, 
	force BOOLEAN NOT NULL, 
	ignore_order BOOLEAN NOT NULL, 
	PRIMARY KEY (run_id), 
	CONSTRAINT streamcheck_requests_fold UNIQUE (dataset, partition, slot, started)
);
INSERT INTO "streamcheck_requests" VALUES('013bad3d-bde3-4d5f-9ac1-f0c417f59225','expected','2026-03-14','deadline',0,'deadline','2026-03-15 01:00:00.000000','2026-03-15 06:00:00.000000',NULL,NULL,NULL,0,0,0,0,NULL,1,0,0,0);
INSERT INTO "streamcheck_requests" VALUES('2e6ce9c6-74b1-4f3d-adef-715cb1a0dedf','ordered','2026-03-13','live',0,'event','2026-03-15 01:00:00.000000','2026-03-15 01:15:00.000000',NULL,'waiting for ordered 2026-03-12, which failed','2026-03-12',0,0,0,0,NULL,1,0,0,0);
INSERT INTO "streamcheck_requests" VALUES('1f4cae06-0b05-46a0-ba6b-fd0616e49031','clicks','2026-03-14','live',0,'event','2026-03-15 01:00:00.000000','2026-03-15 01:05:00.000000','load-7',NULL,NULL,0,0,0,0,NULL,1,0,0,0);
INSERT INTO "streamcheck_requests" VALUES('ebd795b0-62b8-4bea-a79d-7e1918e446c5','interrupted','2026-03-01','gone',1,'backfill','2026-03-15 01:00:00.000000','2026-03-15 01:00:00.000000',NULL,NULL,NULL,0,0,1,0,'19b1576e-e547-4a69-8174-77982300cd14',0,0,0,0);
INSERT INTO "streamcheck_requests" VALUES('7015f141-faf1-437a-b3c5-baee0f0f321b','interrupted','2026-03-02','gone',0,'backfill','2026-03-15 01:00:00.000000','2026-03-15 01:00:00.000000',NULL,NULL,NULL,0,0,0,0,'19b1576e-e547-4a69-8174-77982300cd14',0,0,0,0);
CREATE TABLE streamcheck_runs (
	dataset TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	run_id TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	status TEXT NOT NULL, 
	"trigger" TEXT NOT NULL, 
	published BOOLEAN NOT NULL, 
	finished_at DATETIME NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (dataset, sequence)
);
INSERT INTO "streamcheck_runs" VALUES('customers',1,'dd46aba6-c6f4-40a5-9590-e8919d19746e','2026-03-12','pass','manual',1,'2026-03-13 01:00:00.000000','{"schema_version":1,"run_id":"dd46aba6-c6f4-40a5-9590-e8919d19746e","dataset":"customers","partition":"2026-03-12","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-13T01:00:00Z","finished_at":"2026-03-13T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":3,"reference":null,"reference_partition":null,"expected":"> 0","message":"3 rows","metrics":{},"labels":{}},{"name":"growth","item":"RowCount > max(last(3))","type":"dqdl","status":"skip","severity":"error","value":3,"reference":null,"reference_partition":null,"expected":"> max(last(3))","message":"RowCount is 3; there is no earlier partition to compare with yet","metrics":{"Dataset.*.RowCount":3},"labels":{}}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('customers',2,'8e6b4846-2157-4772-9e6f-f5fd5a2a57c6','2026-03-13','pass','manual',1,'2026-03-14 01:00:00.000000','{"schema_version":1,"run_id":"8e6b4846-2157-4772-9e6f-f5fd5a2a57c6","dataset":"customers","partition":"2026-03-13","status":"pass","sequence":2,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-14T01:00:00Z","finished_at":"2026-03-14T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"growth","item":"RowCount > max(last(3))","type":"dqdl","status":"pass","severity":"error","value":4,"reference":3,"reference_partition":null,"expected":"> max(last(3))","message":"RowCount is 4, which is > 3","metrics":{"Dataset.*.RowCount":4},"labels":{}}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('orders',1,'2d0045e8-54af-4cf6-9a56-105a515984e4','2026-03-09','pass','backfill',0,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"2d0045e8-54af-4cf6-9a56-105a515984e4","dataset":"orders","partition":"2026-03-09","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"backfill","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('orders',2,'453583fa-6cda-45db-9f6f-a7373dc0c577','2026-03-10','pass','backfill',0,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"453583fa-6cda-45db-9f6f-a7373dc0c577","dataset":"orders","partition":"2026-03-10","status":"pass","sequence":2,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"backfill","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('everything',1,'30cc522f-da00-4969-bdcb-d0be4cde4bb3','2026-03-09','pass','manual',1,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"30cc522f-da00-4969-bdcb-d0be4cde4bb3","dataset":"everything","partition":"2026-03-09","status":"pass","sequence":1,"id":null,"owner":null,"runbook":null,"change":null,"trigger":"manual","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"volume","item":"COUNT(*)","type":"interval","status":"pass","severity":"error","value":4,"reference":4,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"COUNT(*) stayed at 4: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"volume","item":"SUM(amount)","type":"interval","status":"pass","severity":"error","value":406,"reference":406,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"SUM(amount) stayed at 406: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"volume","item":"COUNT(DISTINCT region)","type":"interval","status":"pass","severity":"error","value":2,"reference":2,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"COUNT(DISTINCT region) stayed at 2: ratio 1, limit 2","metrics":{},"labels":{}},{"name":"regions","item":"COUNT(*)","type":"interval","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":"2026-03-02","expected":"max_over_min < 2","message":"2 segments as expected","metrics":{},"labels":{}},{"name":"usual","item":"AVG(amount)","type":"anomaly","status":"pass","severity":"error","value":101.5,"reference":101.5,"reference_partition":null,"expected":"between 78.08 and 131.95","message":"AVG(amount) is 101.5, within the expected range of 78.08 to 131.95","metrics":{},"labels":{},"expected_range":[78.08,131.95]},{"name":"some","item":"query","type":"sql","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"true or non-zero","message":"the query returned 4","metrics":{},"labels":{}},{"name":"columns","item":"id.null_check","type":"column","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"the number of NULLs in id is 0","metrics":{},"labels":{}},{"name":"columns","item":"id.unique_check","type":"column","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"the number of surplus duplicates in id is 0","metrics":{},"labels":{}},{"name":"columns","item":"id.distinct_check","type":"column","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":">= 1","message":"the number of distinct values in id is 4","metrics":{},"labels":{}},{"name":"columns","item":"amount.min","type":"column","status":"pass","severity":"error","value":100,"reference":null,"reference_partition":null,"expected":">= 0","message":"the minimum of amount is 100","metrics":{},"labels":{}},{"name":"columns","item":"amount.max","type":"column","status":"pass","severity":"error","value":103,"reference":null,"reference_partition":null,"expected":"<= 1000","message":"the maximum of amount is 103","metrics":{},"labels":{}},{"name":"rows","item":"enough","type":"table","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"COUNT(*) > 1","message":"COUNT(*) > 1 is true","metrics":{},"labels":{}},{"name":"rows","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount > 0","message":"amount > 0 is true of 4 rows","metrics":{},"labels":{}},{"name":"rules","item":"RowCount > 0 where \"region = ''eu''\"","type":"dqdl","status":"pass","severity":"error","value":2,"reference":null,"reference_partition":null,"expected":"> 0","message":"RowCount is 2","metrics":{"Dataset.*.RowCount":2},"labels":{}},{"name":"rules","item":"ColumnCount = 5","type":"dqdl","status":"pass","severity":"error","value":5,"reference":null,"reference_partition":null,"expected":"= 5","message":"ColumnCount is 5","metrics":{"Dataset.*.ColumnCount":5},"labels":{}},{"name":"rules","item":"IsComplete \"id\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows are NULL","metrics":{"Column.id.Completeness":1},"labels":{}},{"name":"rules","item":"IsPrimaryKey \"id\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows have a repeated key or a NULL in it","metrics":{"Column.id.Uniqueness":1,"Column.id.Completeness":1},"labels":{}},{"name":"rules","item":"Uniqueness \"region\" < 1","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"< 1","message":"Uniqueness of region is 0 (4 of 4 rows share their value with another)","metrics":{"Column.region.Uniqueness":0},"labels":{}},{"name":"rules","item":"Entropy \"region\" > 0","type":"dqdl","status":"pass","severity":"error","value":0.6931471805599453,"reference":null,"reference_partition":null,"expected":"> 0","message":"Entropy of region is 0.693147","metrics":{"Column.region.Entropy":0.6931471805599453},"labels":{}},{"name":"rules","item":"Mean \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":101.5,"reference":null,"reference_partition":null,"expected":"> 0","message":"Mean of amount is 101.5","metrics":{"Column.amount.Mean":101.5},"labels":{}},{"name":"rules","item":"Sum \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":406,"reference":null,"reference_partition":null,"expected":"> 0","message":"Sum of amount is 406","metrics":{"Column.amount.Sum":406},"labels":{}},{"name":"rules","item":"StandardDeviation \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1.118033988749895,"reference":null,"reference_partition":null,"expected":"> 0","message":"StandardDeviation of amount is 1.11803","metrics":{"Column.amount.StandardDeviation":1.118033988749895},"labels":{}},{"name":"rules","item":"ZerosCount \"amount\" = 0","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"ZerosCount of amount is 0","metrics":{"Column.amount.ZerosCount":0},"labels":{}},{"name":"rules","item":"InterquartileRange \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1.5,"reference":null,"reference_partition":null,"expected":"> 0","message":"InterquartileRange of amount is 1.5","metrics":{"Column.amount.InterquartileRange":1.5},"labels":{}},{"name":"rules","item":"Skewness \"amount\" < 5","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"< 5","message":"Skewness of amount is 0","metrics":{"Column.amount.Skewness":0},"labels":{}},{"name":"rules","item":"ColumnCorrelation \"id\" \"amount\" > 0","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> 0","message":"ColumnCorrelation of id,amount is 1","metrics":{"Multicolumn.id,amount.ColumnCorrelation":1},"labels":{}},{"name":"rules","item":"DuplicateRowCount = 0","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"= 0","message":"DuplicateRowCount is 0","metrics":{"Dataset.*.DuplicateRowCount":0},"labels":{}},{"name":"rules","item":"ColumnLength \"region\" = 2","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 2","message":"0 of 4 rows have a length that is not 2","metrics":{"Column.region.MinimumLength":2,"Column.region.MaximumLength":2,"Column.region.LengthCompliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"amount\" between 0 and 1000","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"between 0 and 1000","message":"0 of 4 rows have a value that is not between 0 and 1000","metrics":{"Column.amount.Minimum":100,"Column.amount.Maximum":103,"Column.amount.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"region\" in [\"eu\", \"us\", NULL]","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"in [\"eu\", \"us\", NULL]","message":"0 of 4 rows have a value that is not in [\"eu\", \"us\", NULL]","metrics":{"Column.region.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"region\" matches \"[a-z]+\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"matches \"[a-z]+\"","message":"0 of 4 rows do not match \"[a-z]+\"","metrics":{"Column.region.PatternMatch":1},"labels":{}},{"name":"rules","item":"ColumnValues \"ds\" > \"2026-01-01\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> \"2026-01-01\"","message":"0 of 4 rows have a value that is not > \"2026-01-01\"","metrics":{"Column.ds.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnValues \"ds\" > (now() - 30 days)","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"> (now() - 30 days)","message":"0 of 4 rows have a value that is not > (now() - 30 days)","metrics":{"Column.ds.ColumnValues.Compliance":1},"labels":{}},{"name":"rules","item":"ColumnDataType \"ds\" = \"Date\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= \"Date\"","message":"0 of 4 rows have a type that is not \"Date\"","metrics":{"Column.ds.ColumnDataType.Compliance":1},"labels":{}},{"name":"rules","item":"CustomSql \"select max(amount) from primary\" > 0","type":"dqdl","status":"pass","severity":"error","value":103,"reference":null,"reference_partition":null,"expected":"> 0","message":"CustomSQL is 103","metrics":{"Dataset.*.CustomSQL":103},"labels":{}},{"name":"rules","item":"CustomSql \"select id from primary where amount > 0\"","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"0 of 4 rows are not returned by the query","metrics":{"Dataset.*.CustomSQL.Compliance":1},"labels":{}},{"name":"rules","item":"ReferentialIntegrity \"customer_id\" \"customers.id\" = 1","type":"dqdl","status":"pass","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"= 1","message":"ReferentialIntegrity is 1 (0 of 4 rows have no match in customers)","metrics":{"Column.customers.ReferentialIntegrity":1},"labels":{}},{"name":"rules","item":"DetectAnomalies \"Distribution\" \"region\"","type":"dqdl","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"within the forecast range","message":"2 common values as expected, and no other stands out","metrics":{},"labels":{}}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('orders',3,'f43a33f4-8816-4cd9-8ccd-c4996ca2af9d','2026-03-11','fail','event',1,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"f43a33f4-8816-4cd9-8ccd-c4996ca2af9d","dataset":"orders","partition":"2026-03-11","status":"fail","sequence":3,"id":null,"owner":null,"runbook":null,"change":"new","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-11'' AND \"ds\" < ''2026-03-12'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('orders',4,'a9e2b99b-d97c-49bf-95c1-8c5b8d893b73','2026-03-12','fail','event',1,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"a9e2b99b-d97c-49bf-95c1-8c5b8d893b73","dataset":"orders","partition":"2026-03-12","status":"fail","sequence":4,"id":null,"owner":null,"runbook":null,"change":"ongoing","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-12'' AND \"ds\" < ''2026-03-13'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('ordered',1,'5d82f1b1-fb0e-4911-9ed5-21ab1f5bdfdb','2026-03-12','fail','event',1,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"5d82f1b1-fb0e-4911-9ed5-21ab1f5bdfdb","dataset":"ordered","partition":"2026-03-12","status":"fail","sequence":1,"id":null,"owner":null,"runbook":null,"change":"new","trigger":"event","score":0.5,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"fail","severity":"error","value":1,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is not true of 1 of 4 rows","metrics":{},"labels":{},"failed_rows":1,"sql":"SELECT * FROM \"sales\" WHERE \"ds\" >= ''2026-03-12'' AND \"ds\" < ''2026-03-13'' AND CASE WHEN (amount >= 0) THEN 0 ELSE 1 END = 1"}],"metrics":{}}');
INSERT INTO "streamcheck_runs" VALUES('orders',5,'56ba0997-edd0-4cb3-9832-fd0994238fce','2026-03-13','pass','manual',1,'2026-03-15 01:00:00.000000','{"schema_version":1,"run_id":"56ba0997-edd0-4cb3-9832-fd0994238fce","dataset":"orders","partition":"2026-03-13","status":"pass","sequence":5,"id":null,"owner":null,"runbook":null,"change":"recovered","trigger":"manual","score":1.0,"message":"","started_at":"2026-03-15T01:00:00Z","finished_at":"2026-03-15T01:00:00Z","steps":[],"checks":[{"name":"not_empty","item":"rows","type":"not_empty","status":"pass","severity":"error","value":4,"reference":null,"reference_partition":null,"expected":"> 0","message":"4 rows","metrics":{},"labels":{}},{"name":"amounts","item":"positive","type":"table","status":"pass","severity":"error","value":0,"reference":null,"reference_partition":null,"expected":"amount >= 0","message":"amount >= 0 is true of 4 rows","metrics":{},"labels":{}}],"metrics":{}}');
CREATE TABLE streamcheck_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT streamcheck_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "streamcheck_version" VALUES('0001');
CREATE UNIQUE INDEX streamcheck_runs_by_id ON streamcheck_runs (run_id);
CREATE INDEX streamcheck_runs_by_partition ON streamcheck_runs (dataset, partition);
CREATE INDEX streamcheck_partitions_unresolved ON streamcheck_partitions (unresolved_at) WHERE unresolved_at IS NOT NULL;
COMMIT;
