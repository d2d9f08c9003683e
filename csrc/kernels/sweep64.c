#define FIELD_BITS 64
#include "sweep_loops.h"

const SweepKernels TABLE(sweep64) = {sizeof(field), choose_scale, quantise, draw, allow_all, visit};
