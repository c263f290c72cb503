#pragma once

#include <cmath>
#include <cstring>

#include <gtest/gtest.h>

#include "tests/model/checkpoint/tensor_file.h"

namespace ringlet::worker {

// Values that other people's code computed.
class VectorTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(folder)) GTEST_SKIP() << folder << " is absent.";
  }

  template <class T>
  std::vector<T> Array(const std::string& name) const {
    const std::string& data = tensors.at(name).data;
    std::vector<T> values(data.size() / sizeof(T));
    std::ranges::copy(data, reinterpret_cast<char*>(values.data()));
    return values;
  }

  std::vector<float> Floats(const std::string& name) const {
    const model::Tensor& tensor = tensors.at(name);
    const DType dtype = *DTypeNamed(tensor.stored.dtype);
    std::vector<float> values(tensor.data.size() / BytesOf(dtype));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = LoadElement(dtype, reinterpret_cast<const std::byte*>(tensor.data.data()), i);
    }
    return values;
  }

  const std::filesystem::path folder = "../shared/vectors";
  model::Tensors tensors;  // Of the file in hand.
};

}  // namespace ringlet::worker
