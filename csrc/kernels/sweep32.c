#define FIELD_BITS 32
#include "sweep_loops.h"

const SweepKernels TABLE(sweep32) = KERNELS;
