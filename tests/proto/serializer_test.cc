#include "proto/serializer.h"

#include <set>

#include "tests/support/errors.h"

namespace ringlet::proto {
namespace {

using namespace std::string_literals;

enum class Level { kLow, kHigh2 };
enum class FinerLevel { kLow, kMiddle, kHigh };

struct Knobs {
  int32_t count = 7;
  float share = 1;
  std::string name = "auto";
  std::optional<Level> level;
};

struct Panel {
  Knobs knobs{.count = 8};
};

template <class T>
std::string Written(const T& value) {
  Writer writer;
  writer.Write(value);
  return writer.Take();
}

template <class T>
auto Reading(const std::string& bytes) {
  return [bytes] { return Reader(bytes).ReadAll<T>(); };
}

TEST(Serializer, WritesTheDocumentedBytes) {
  EXPECT_EQ(Written(Knobs{.name = ""}), "\x04\x00"s);
  EXPECT_EQ(Written(Knobs{300, -2, "a", Level::kHigh2}),
            "\x0F\xAC\x02\x00\x00\x00\xC0\x01\x61\x01\x01"s);
  EXPECT_EQ(Written(std::variant<bool, std::vector<int32_t>>(std::vector{-1})),
            "\x01\x01\xFF\xFF\xFF\xFF\x0F"s);
}

TEST(Serializer, AMemberThatIsLeftOutHasTheDefaultOfItsOwnStruct) {
  EXPECT_THAT(Reading<Panel>(Written(Panel{{.name = ""}}))().knobs,
              testing::FieldsAre(7, 1, "", std::nullopt));
}

TEST(Serializer, RefusesValuesOutOfRange) {
  const auto malformed = FailsWith("malformed");
  EXPECT_EQ(Reading<Level>("\x01")(), Level::kHigh2);
  EXPECT_THAT(Reading<Level>("\x02"), malformed);
  EXPECT_THAT(Reading<bool>("\x02"), malformed);
  EXPECT_EQ(Reading<uint16_t>("\xFF\xFF\x03")(), 65535);
  EXPECT_THAT(Reading<uint16_t>("\x80\x80\x04"), malformed);
  EXPECT_EQ(Reading<uint64_t>(std::string(9, '\xFF') + '\x01')(), ~uint64_t{0});
  EXPECT_THAT(Reading<uint64_t>(std::string(9, '\xFF') + '\x02'), malformed);
  EXPECT_THAT(Reading<uint64_t>(std::string(20, '\x80') + '\x00'), malformed);
  EXPECT_THAT((Reading<std::variant<bool, int32_t>>("\x02\x00"s)), malformed);
  EXPECT_THAT((Reading<std::map<bool, bool>>("\x02\x01\x00\x01\x01"s)), malformed);
  EXPECT_THAT(Reading<Knobs>("\x10"), malformed);
  EXPECT_THAT(Reading<std::vector<int32_t>>(Written(uint64_t{1} << 60)), malformed);
}

TEST(Serializer, BoundsTheMemoryThatAMessageUnpacksTo) {
  const auto blanks = [](size_t count) {
    return Reading<std::vector<Knobs>>(Written(count) + std::string(count, '\0'));
  };
  const size_t most = Reader::kFreeMemory / (sizeof(Knobs) - Reader::kMemoryPerByte);
  EXPECT_EQ(blanks(most)().size(), most);
  EXPECT_THAT(blanks(most + 100), FailsWith("malformed"));
}

TEST(Serializer, TheSchemaChangesWithAnyMemberTypeOrDefault) {
  struct Base {
    int32_t a = 0;
  };
  struct Longer {
    int32_t a = 0;
    bool b = false;
  };
  struct Wider {
    int64_t a = 0;
  };
  struct OtherDefault {
    int32_t a = 1;
  };
  const std::set schemas = {
      SchemaOf<std::vector<Base>>(),         SchemaOf<std::vector<Longer>>(),
      SchemaOf<std::vector<Wider>>(),        SchemaOf<std::vector<OtherDefault>>(),
      SchemaOf<std::optional<Base>>(),       SchemaOf<std::variant<Base>>(),
      SchemaOf<std::variant<Base, Level>>(), SchemaOf<std::variant<Base, FinerLevel>>()};
  EXPECT_EQ(schemas.size(), 8U);
}

}  // namespace
}  // namespace ringlet::proto
