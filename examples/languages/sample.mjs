// Sampling from JavaScript, with the single file compiled to WebAssembly. Pointers are offsets
// into the module's memory, and a uint64_t is a BigInt.
//
//   clang --target=wasm32-wasi -O2 -DLK_MINIMAL logitkit.c -o logitkit.wasm -mexec-model=reactor \
//       -Wl,--export-dynamic,--export=malloc,--export=free
//   node sample.mjs
import { readFileSync } from "node:fs";

// The library asks the system only for its environment, which is empty here, as in a browser.
const system = { environ_sizes_get: noVariables, environ_get: () => 0, proc_exit: () => {} };
const { instance } = await WebAssembly.instantiate(readFileSync("logitkit.wasm"), {
  wasi_snapshot_preview1: system,
});
const lk = instance.exports;

// Any call may grow the memory, which ends the older views of it.
const view = (Type, pointer, length) => new Type(lk.memory.buffer, pointer, length);

function noVariables(count, bytes) {
  view(Uint32Array, count, 1)[0] = view(Uint32Array, bytes, 1)[0] = 0;
  return 0;
}

function copied(array) {
  const pointer = lk.malloc(array.byteLength);
  view(array.constructor, pointer, array.length).set(array);
  return pointer;
}

function check(status) {
  if (status === 0) return;
  const bytes = view(Uint8Array, lk.lk_status_string(status));
  throw new Error(new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0))));
}

// Calls a function whose last argument points to its 32-bit result.
function result(call, ...inputs) {
  const pointer = lk.malloc(4);
  const status = call(...inputs, pointer);
  const value = view(Int32Array, pointer, 1)[0];
  lk.free(pointer);
  check(status);
  return value;
}

lk._initialize();
const logits = Float32Array.of(2.0, 1.4, 0.9, 0.3, -0.5); // from your model
const row = copied(Uint32Array.of(copied(logits), logits.length, 0, 0, 0)); // an lk_row of LK_F32

const sampler = result(lk.lk_sampler_create, logits.length, 42n);
for (const [name, value] of Object.entries({ top_p: 0.9, repetition_penalty: 1.2 })) {
  const parameter = result(lk.lk_param_find, copied(new TextEncoder().encode(name + "\0")));
  check(lk.lk_sampler_set(sampler, parameter, value));
}

for (let i = 0; i < 8; i++) {
  const token = result(lk.lk_sample, sampler, row, 0);
  check(lk.lk_sampler_accept(sampler, token));
  console.log(String(token));
}
lk.lk_sampler_destroy(sampler);
