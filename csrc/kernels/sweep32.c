#define FIELD_BITS 32
#include "sweep_loops.h"

const SweepKernels TABLE(sweep32) = {sizeof(field), choose_scale, quantise, draw, allow_all, visit};
