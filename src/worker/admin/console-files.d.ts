/** The built console, by file name. scripts/build.mjs writes it, and wrangler.toml gives it this name. */
declare module 'iop-console-files' {
  const files: Record<string, { base64: string; etag: string }>;
  export default files;
}
