from harness.runtime.fork import fork as fork
