#include "query/perf_samples.h"
