// Pyodide, off the page's thread. Runs each attempt that it is sent with tools/site/browser/attempt.py.
const RUNTIME = new URL("../runtime/", import.meta.url);
const plainFetch = fetch;
const { instantiateStreaming } = WebAssembly;

// Pyodide only logs a failed download or compilation, and then waits for ever.
function fail(error) {
  postMessage({ failure: String(error?.message ?? error) });
  throw error;
}
WebAssembly.instantiateStreaming = (...given) => instantiateStreaming(...given).catch(fail);

// Nor does it report progress, so its downloads are counted on their way in.
function countDownloads(total) {
  let arrived = 0;
  async function download(address, options) {
    const response = await plainFetch(address, options);
    if (!response.ok) throw new Error(`${response.url} gave error ${response.status}`);
    const counter = new TransformStream({
      transform(chunk, stream) {
        postMessage({ progress: (arrived += chunk.length) / total });
        stream.enqueue(chunk);
      },
    });
    const body = await new Response(response.body.pipeThrough(counter)).arrayBuffer();
    // Not every server knows this type, and a browser insists on it.
    const headers = response.url.endsWith(".wasm") ? { "Content-Type": "application/wasm" } : {};
    return new Response(body, { headers });
  }
  self.fetch = (...given) => download(...given).catch(fail);
}

async function start(manifest) {
  countDownloads(manifest.countedBytes);
  const folder = new URL(manifest.pyodide, RUNTIME);
  const [{ loadPyodide }, { default: createPyodideModule }, source] = await Promise.all([
    import(new URL("pyodide.js", folder)),
    import(new URL("pyodide.asm.js", folder)),
    fetch(new URL("attempt.py", RUNTIME)).then(response => response.text()),
  ]);
  const packages = [new URL(manifest.numpy, RUNTIME).href];
  const pyodide = await loadPyodide({ indexURL: folder.href, createPyodideModule, packages });
  self.fetch = plainFetch;
  return pyodide.runPython(`${source}\nattempt`);
}

let attempt;
onmessage = async ({ data: { manifest, code, checks } }) => {
  try {
    attempt ??= await start(manifest);
    postMessage({ running: true });
    postMessage({ outcome: JSON.parse(attempt(code, checks, printed => postMessage({ printed }))) });
  } catch (error) {
    fail(error);
  }
};
