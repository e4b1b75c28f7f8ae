#pragma once

// Every tensor operation. Each takes any layout and element type, and gradients flow through floating-point results.

#include "trainer/autograd.h"
#include "trainer/compile_step.h"
#include "trainer/ops/activation.h"
#include "trainer/ops/common_draws.h"
#include "trainer/ops/compare.h"
#include "trainer/ops/conv.h"
#include "trainer/ops/create.h"
#include "trainer/ops/elementwise.h"
#include "trainer/ops/image.h"
#include "trainer/ops/index.h"
#include "trainer/ops/layout.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/matmul.h"
#include "trainer/ops/norm.h"
#include "trainer/ops/pool.h"
#include "trainer/ops/random.h"
#include "trainer/ops/recurrent.h"
#include "trainer/ops/reduce.h"
#include "trainer/tensor.h"
