// @ts-check
// In a Windows sandbox Node can't open the pipes that it makes for a child, and its synchronous calls
// then hang or fail. This gives those children temporary files instead.
'use strict';

const { randomUUID } = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

/** @typedef {{type: string, fd?: number, input?: NodeJS.ArrayBufferView, writable?: boolean}} Stream */
/** @typedef {{stdio: Stream[], maxBuffer?: number}} Options */
/** @typedef {{output: (Buffer | null)[] | null, error?: number}} Result */

/** @type {(name: string) => any} */
const binding = Reflect.get(process, 'binding').bind(process);

/**
 * A file with no name, which goes when it is closed.
 * @returns {number}
 */
function scratchFile() {
  const name = path.join(os.tmpdir(), `perch-${randomUUID()}`);
  const file = fs.openSync(name, 'wx+');
  fs.unlinkSync(name);
  return file;
}

/**
 * @param {(options: Options) => Result} spawn
 * @param {Options} options
 * @returns {Result}
 */
function spawnWithFiles(spawn, options) {
  /** @type {Map<number, number>} */
  const files = new Map();
  try {
    const stdio = options.stdio.map((stream, index) => {
      if (stream.type !== 'pipe' && stream.type !== 'overlapped') return stream;
      const fd = scratchFile();
      files.set(index, fd);
      if (stream.input) fs.writeSync(fd, stream.input, 0, stream.input.byteLength, 0);
      return { type: 'fd', fd };
    });

    const result = spawn({ ...options, stdio });
    let room = options.maxBuffer || Infinity;
    for (const [index, fd] of files) {
      if (!result.output || !options.stdio[index].writable) continue;
      const size = fs.fstatSync(fd).size;
      if (size > room) result.error ||= binding('uv').UV_ENOBUFS;
      const bytes = Buffer.alloc(Math.min(size, room));
      fs.readSync(fd, bytes, 0, bytes.length, 0);
      room -= bytes.length;
      result.output[index] = bytes;
    }
    return result;
  } finally {
    for (const fd of files.values()) fs.closeSync(fd);
  }
}

// spawnSync, execSync and execFileSync all end up here.
const native = binding('spawn_sync');
native.spawn = spawnWithFiles.bind(null, native.spawn.bind(native));
