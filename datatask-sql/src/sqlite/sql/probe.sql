-- $1 how many bytes. No run has position 0. An update that changed nothing would not reach the disk.
INSERT INTO plans (run, plan) VALUES (0, zeroblob($1));

DELETE FROM plans WHERE run = 0;
