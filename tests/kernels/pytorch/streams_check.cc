// The checks of gated streams, output gates and the mix over depth.
#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {
namespace {

void CheckNormStreams(TorchCase& c) {
  const Matrix<float> y = c.Rows("before");
  c.backend.NormStreams(c.Rows("x"), c.Int("width"), c.Span("weight"), c.Float("epsilon"), y,
                        c.Int("first_column"));
  c.ExpectNear("y", y);
}

void CheckMixStreams(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  c.backend.MixStreams(c.Rows("x"), c.Rows("gates"), y);
  c.ExpectNear("y", y);
}

void CheckTakeColumns(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  c.backend.TakeColumns(c.Rows("x"), c.Float("scale"), y);
  c.ExpectNear("y", y);
}

void CheckAddToStreams(TorchCase& c) {
  const Matrix<float> residual = c.Rows("residual");
  c.backend.AddToStreams(residual, c.Rows("update"), c.Rows("gates"));
  c.ExpectNear("y", residual);
}

void CheckGateRows(TorchCase& c) {
  const Matrix<float> y = c.OutputFor("y");
  const auto norm = c.Host<float>("norm").empty() ? DeviceSpan<float>{} : c.Span("norm");
  c.backend.GateRows(c.Rows("x"), {c.Rows("logits"), c.Int("silu") != 0, norm, c.Float("epsilon")},
                     y);
  c.ExpectNear("y", y);
}

void CheckAddConvolved(TorchCase& c) {
  const DeviceSpan<TokenRow> all = c.Span<TokenRow>("rows");
  const Matrix<float> x = c.Rows("x");
  const Matrix<float> y = c.Rows("before");
  const quant::RowFormat format{x.cols};
  const int64_t kept = (c.Int("taps") - 1) * c.Int("dilation");
  ShortConv conv{{format, kept, c.backend.AllocateBytes(2 * kept * format.bytes())},
                 c.Span("weights"),
                 c.Int("taps"),
                 c.Int("dilation")};
  for (int64_t first = 0; const int32_t count : c.Host<int32_t>("steps")) {
    const DeviceSpan<TokenRow> rows = all.Slice(first, count);
    conv.inputs.fresh = reinterpret_cast<std::byte*>(x.Row(first));
    c.backend.AddConvolved(conv, rows, 0, RowsOf(y, first, 1));
    c.backend.AddConvolved(conv, rows, 1, RowsOf(y, first + 1, count - 1));
    c.backend.WriteWindow(conv.inputs, rows);
    first += count;
  }
  c.ExpectNear("y", y);
}

void CheckMixDepths(TorchCase& c) {
  const Matrix<float> residual = c.Rows("residual");
  const Matrix<float> y = c.OutputFor("y");
  c.backend.MixDepths(residual, c.Rows("update"),
                      {c.Int("entry"), c.Int("starts") != 0, c.Span("score_norm"),
                       c.Span("projection"), c.Span("norm"), c.Float("epsilon")},
                      y);
  c.ExpectNear("after", residual);
  c.ExpectNear("y", y);
}

}  // namespace

TorchChecks StreamChecks() {
  return {{"NormStreams", CheckNormStreams}, {"MixStreams", CheckMixStreams},
          {"TakeColumns", CheckTakeColumns}, {"AddToStreams", CheckAddToStreams},
          {"GateRows", CheckGateRows},       {"AddConvolved", CheckAddConvolved},
          {"MixDepths", CheckMixDepths}};
}

}  // namespace ringlet::kernels
