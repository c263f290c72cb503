#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "kernels/check/rig.h"
#include "tests/model/checkpoint/tensor_file.h"

namespace ringlet::kernels {

// One case of tests/oracle/make_op_cases.py on one back end: its operands, and the results that
// PyTorch gives for them. A field is read as whatever type has its bytes.
class TorchCase {
 public:
  // It adds a line to `findings` for each expectation that is not met.
  TorchCase(Backend& backend, const model::Tensors& tensors, std::string name,
            std::vector<std::string>& findings)
      : backend(backend), tensors_(tensors), name_(std::move(name)), findings_(findings) {}

  Backend& backend;

  template <class T>
  std::vector<T> Host(const std::string& field) const {
    const std::string& data = At(field).data;
    RINGLET_CHECK(data.size() % sizeof(T) == 0);
    std::vector<T> values(data.size() / sizeof(T));
    std::ranges::copy(data, reinterpret_cast<char*>(values.data()));
    return values;
  }
  int64_t Int(const std::string& field) const { return Host<int64_t>(field).at(0); }
  float Float(const std::string& field) const { return Host<float>(field).at(0); }
  quant::RowFormat Format(const std::string& field) const;

  // Copies on the device.
  template <class T = float>
  DeviceSpan<T> Span(const std::string& field) const {
    return backend.Store<T>(Host<T>(field));
  }
  template <class T = float>
  Matrix<T> Rows(const std::string& field) const {
    const DeviceSpan<T> all = Span<T>(field);
    const int64_t rows = At(field).stored.shape.at(0);
    return Shaped(all, rows, all.size / rows);
  }
  // Shaped like the field, and full of NaN.
  Matrix<float> OutputFor(const std::string& field) const;

  template <class T>
  std::vector<T> Fetch(DeviceSpan<T> device) const {
    return Rig{backend}.Fetch(device);
  }

  // To the bit.
  template <class T>
  void ExpectSame(const std::string& field, const std::vector<T>& got) {
    Expect(
        std::ranges::equal(std::as_bytes(std::span(got)), std::as_bytes(std::span(At(field).data))),
        field + " differs");
  }
  // Within F32 rounding of the largest finite value that is expected. NaN and infinities must
  // match.
  void ExpectNear(const std::string& what, std::span<const float> got,
                  std::span<const float> expected);
  // The same for each row by itself.
  void ExpectNear(const std::string& field, Matrix<float> got);
  void Expect(bool met, const std::string& otherwise);

 private:
  const model::Tensor& At(const std::string& field) const;

  const model::Tensors& tensors_;
  std::string name_;
  std::vector<std::string>& findings_;
};

// Where a back end departs from PyTorch, in the cases of one check or of all.
std::vector<std::string> DisagreementsWithTorch(Backend& backend, const std::string& check = "");

// A check runs one operation, or a few that only work together, on a case whose name begins with
// its own.
using TorchChecks = std::map<std::string, void (*)(TorchCase&)>;
TorchChecks AllTorchChecks();
TorchChecks StreamChecks();
void CheckSampling(TorchCase& c);
void CheckExchange(TorchCase& c);
void CheckLookUpDrafts(TorchCase& c);
void CheckKeepConfident(TorchCase& c);
void CheckFollowRows(TorchCase& c);
void CheckKeepLastRows(TorchCase& c);
void CheckAddressEngram(TorchCase& c);

}  // namespace ringlet::kernels
