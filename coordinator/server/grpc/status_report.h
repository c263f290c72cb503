#pragma once

#include "ringlet/v1/inference.pb.h"

namespace ringlet::coordinator {

class Frontend;

v1::ModelResponse ReportModel(const Frontend& frontend);
v1::StatusResponse ReportStatus(const Frontend& frontend);

}  // namespace ringlet::coordinator
