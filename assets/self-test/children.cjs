// @ts-check
'use strict';

const assert = require('node:assert');
const { execFileSync, execSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

const timeout = 30_000;
const node = process.execPath;

fs.rmdirSync(fs.mkdtempSync(path.join(os.tmpdir(), 'children-')));

assert.strictEqual(execSync('echo shell', { timeout }).toString().trim(), 'shell');

const copy = 'process.stdout.write(fs.readFileSync(0)); console.error("noise"); process.exitCode = 3';
const copied = spawnSync(node, ['-e', copy], { input: 'typed', encoding: 'utf8', timeout });
assert.deepStrictEqual([copied.stdout, copied.stderr.trim(), copied.status], ['typed', 'noise', 3]);

const flood = ['-e', 'console.log("x".repeat(5000))'];
assert.throws(() => execFileSync(node, flood, { maxBuffer: 100, timeout }), { code: 'ENOBUFS' });

console.log('children', 'work');
