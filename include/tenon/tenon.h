/* Tenon: deep learning in C, on any OpenCL device. This header includes the whole API. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include "tenon/array.h"
#include "tenon/caffe.h"
#include "tenon/context.h"
#include "tenon/data.h"
#include "tenon/deepcl.h"
#include "tenon/devices.h"
#include "tenon/function.h"
#include "tenon/group.h"
#include "tenon/loop.h"
#include "tenon/loss.h"
#include "tenon/model.h"
#include "tenon/net.h"
#include "tenon/nn.h"
#include "tenon/onnx.h"
#include "tenon/optimizer.h"
#include "tenon/params.h"
#include "tenon/qlearning.h"
#include "tenon/step.h"
#include "tenon/train.h"
#include "tenon/workload.h"

#endif
