import * as z from 'zod';

// Building a schema probes for `new Function`, which the browser reports as a breach of the page's policy.
z.config({ jitless: true });
