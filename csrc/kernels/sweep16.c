#define FIELD_BITS 16
#include "sweep_loops.h"

const SweepKernels TABLE(sweep16) = {sizeof(field), choose_scale, quantise, draw, allow_all, visit};
