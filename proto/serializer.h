#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <boost/pfr/core.hpp>

#include "core/error.h"
#include "core/hash.h"

// Serialises plain structs by reflection, so that a new member needs no code here. It is slow to
// compile: include it from no header.
//
//   integer, bool, enum   a varint of its bits: 7 to a byte, the lowest first
//   float, double         its bytes, little-endian
//   string, vector, map   a count, then the elements
//   optional, variant     0 or 1, or the index, then the value
//   pair, struct          the members in order. With three or more, a varint comes first that has a
//                         bit for each, and those that have their default value are left out
//
// The bytes hold no names or tags, so both ends must have the same SchemaOf.
namespace ringlet::proto {

static_assert(std::endian::native == std::endian::little);

// Specialise it to have a Reader refuse some values of a type.
template <class T>
bool IsValid(const T& /*value*/) {
  return true;
}

// Specialise it for a type that travels as another. It has `Type`, `Type To(const T&)` and
// `T From(const Type&)`, which may call FailMalformed.
template <class T>
struct Surrogate;

[[noreturn]] inline void FailMalformed() {
  throw InputError("A malformed message arrived. Run the same version of Ringlet on every node.");
}

namespace reflection {

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <class T>
concept HasSurrogate = requires { typename Surrogate<T>::Type; };
template <class T>
concept Container = kIs<T, std::basic_string> || kIs<T, std::vector> || kIs<T, std::map>;

// GCC and Clang print a value that has no enumerator as a cast: "[V = (Enum)3]".
template <auto V>
constexpr bool HasEnumerator() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  return signature[signature.find_last_not_of("0123456789]")] != ')';
}

// Of the enumerators from 0 up to the first gap.
template <class Enum, int kCount = 0>
constexpr int CountEnumerators() {
  if constexpr (HasEnumerator<static_cast<Enum>(kCount)>()) {
    return CountEnumerators<Enum, kCount + 1>();
  } else {
    static_assert(kCount > 0, "An enum needs enumerators from 0 on, or a Surrogate.");
    return kCount;
  }
}

template <class Struct>
inline const Struct kDefaults{};

template <class Struct>
inline constexpr bool kOmitsDefaults = boost::pfr::tuple_size_v<Struct> > 2;

// Calls `visit(member, its default value, its bit)` for each.
template <class Struct, class Visit>
void ForEachMember(Struct& value, const Visit& visit) {
  using Plain = std::remove_const_t<Struct>;
  constexpr size_t kCount = boost::pfr::tuple_size_v<Plain>;
  static_assert(kCount < 64, "Group some of the members in a struct.");
  const auto members = boost::pfr::structure_tie(value);
  const auto defaults = boost::pfr::structure_tie(kDefaults<Plain>);
  [&]<size_t... I>(std::index_sequence<I...>) {
    (visit(std::get<I>(members), std::get<I>(defaults), uint64_t{1} << I), ...);
  }(std::make_index_sequence<kCount>());
}

// Compares only where that is cheap. Otherwise the member is sent, which is always right.
template <class T>
bool IsDefault(const T& value, const T& usual) {
  if constexpr (std::is_floating_point_v<T>) {
    return value == usual && std::signbit(value) == std::signbit(usual);
  } else if constexpr (std::is_scalar_v<T>) {
    return value == usual;
  } else if constexpr (kIs<T, std::optional>) {
    return !value && !usual;
  } else if constexpr (Container<T>) {
    return value.empty() && usual.empty();
  } else {
    return false;
  }
}

}  // namespace reflection

class Writer {
 public:
  std::string Take() {
    bytes_.resize(std::exchange(size_, 0));
    return std::exchange(bytes_, {});
  }

  template <class T>
  void Write(const T& value) {
    using reflection::kIs;
    if constexpr (reflection::HasSurrogate<T>) {
      Write(Surrogate<T>::To(value));
    } else if constexpr (std::is_same_v<T, bool>) {
      WriteVarint(value ? 1 : 0);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      WriteVarint(static_cast<std::make_unsigned_t<T>>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      WriteBytes(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      WriteVarint(value.size());
      WriteBytes(value.data(), value.size());
    } else if constexpr (reflection::Container<T>) {
      WriteVarint(value.size());
      for (const auto& element : value) Write(element);
    } else if constexpr (kIs<T, std::optional>) {
      Write(value.has_value());
      if (value) Write(*value);
    } else if constexpr (kIs<T, std::variant>) {
      WriteVarint(value.index());
      std::visit([this](const auto& held) { this->Write(held); }, value);
    } else if constexpr (kIs<T, std::pair>) {
      Write(value.first);
      Write(value.second);
    } else {
      WriteStruct(value);
    }
  }

 private:
  // It is quicker than appending to a string byte by byte.
  char* RoomFor(size_t count) {
    if (bytes_.size() - size_ < count) bytes_.resize(2 * size_ + count + 64);
    return bytes_.data() + size_;
  }

  void WriteBytes(const void* data, size_t count) {
    std::memcpy(RoomFor(count), data, count);
    size_ += count;
  }

  void WriteVarint(uint64_t number) {
    char* const out = RoomFor(10);
    size_t count = 0;
    for (; number >= 0x80; number >>= 7) out[count++] = static_cast<char>(number | 0x80);
    out[count++] = static_cast<char>(number);
    size_ += count;
  }

  template <class Struct>
  void WriteStruct(const Struct& value) {
    uint64_t sent = ~uint64_t{0};
    if constexpr (reflection::kOmitsDefaults<Struct>) {
      sent = 0;
      reflection::ForEachMember(value, [&](const auto& member, const auto& usual, uint64_t bit) {
        if (!reflection::IsDefault(member, usual)) sent |= bit;
      });
      WriteVarint(sent);
    }
    reflection::ForEachMember(value, [&](const auto& member, const auto&, uint64_t bit) {
      if ((sent & bit) != 0) Write(member);
    });
  }

  std::string bytes_;
  size_t size_ = 0;  // Of those that have been written.
};

// Takes any bytes. For those that no Writer made from valid values, it throws InputError.
class Reader {
 public:
  // Vectors and maps may take this much memory in all: so much, and so much for each byte read.
  static constexpr size_t kFreeMemory = 1 << 20;
  static constexpr size_t kMemoryPerByte = 32;

  using ReadText = std::string (*)(std::string_view bytes);
  static std::string Verbatim(std::string_view bytes) { return std::string(bytes); }

  // Every string goes through `read_text`.
  explicit Reader(std::string_view bytes, ReadText read_text = Verbatim)
      : rest_(bytes),
        read_text_(read_text),
        memory_left_(kFreeMemory + kMemoryPerByte * bytes.size()) {}

  // All of the bytes, as one value.
  template <class T>
  T ReadAll() {
    T value{};
    Read(value);
    if (!rest_.empty()) FailMalformed();
    return value;
  }

 private:
  // `value` is as it was constructed, which need not be empty.
  template <class T>
  void Read(T& value) {
    using reflection::kIs;
    if constexpr (reflection::HasSurrogate<T>) {
      value = Surrogate<T>::From(Next<typename Surrogate<T>::Type>());
    } else if constexpr (std::is_same_v<T, bool>) {
      value = ReadVarint(1) == 1;
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(ReadVarint(std::numeric_limits<std::make_unsigned_t<T>>::max()));
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(ReadVarint(reflection::CountEnumerators<T>() - 1));
    } else if constexpr (std::is_floating_point_v<T>) {
      ReadBytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = read_text_(ReadBytes(ReadVarint(rest_.size())));
    } else if constexpr (kIs<T, std::vector>) {
      value = T(ReadCount(sizeof(typename T::value_type)));
      for (auto& element : value) Read(element);
    } else if constexpr (kIs<T, std::map>) {
      using Entry = std::pair<typename T::key_type, typename T::mapped_type>;
      value.clear();
      for (size_t count = ReadCount(sizeof(Entry)); count > 0; --count) {
        if (!value.insert(Next<Entry>()).second) FailMalformed();
      }
    } else if constexpr (kIs<T, std::optional>) {
      value.reset();
      if (Next<bool>()) value = Next<typename T::value_type>();
    } else if constexpr (kIs<T, std::variant>) {
      ReadVariant(value, std::make_index_sequence<std::variant_size_v<T>>());
    } else if constexpr (kIs<T, std::pair>) {
      Read(value.first);
      Read(value.second);
    } else {
      ReadStruct(value);
    }
    if (!IsValid(value)) FailMalformed();
  }

  template <class T>
  T Next() {
    T value{};
    Read(value);
    return value;
  }

  std::string_view ReadBytes(size_t count) {
    if (count > rest_.size()) FailMalformed();
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  uint64_t ReadVarint(uint64_t most) {
    uint64_t number = 0;
    for (size_t i = 0; i < rest_.size(); ++i) {
      const auto byte = static_cast<uint8_t>(rest_[i]);
      if (i == 9 && byte > 1) break;  // The tenth byte has only the last bit.
      number |= uint64_t{byte & 0x7FU} << (7 * i);
      if (byte >= 0x80) continue;
      if (number > most) break;
      rest_.remove_prefix(i + 1);
      return number;
    }
    FailMalformed();
  }

  // An element takes at least one byte.
  size_t ReadCount(size_t element_memory) {
    const size_t count = ReadVarint(std::min(rest_.size(), memory_left_ / element_memory));
    memory_left_ -= count * element_memory;
    return count;
  }

  template <class Variant, size_t... I>
  void ReadVariant(Variant& value, std::index_sequence<I...>) {
    const size_t index = ReadVarint(sizeof...(I) - 1);
    ((index == I ? Read(value.template emplace<I>()) : void()), ...);
  }

  template <class Struct>
  void ReadStruct(Struct& value) {
    constexpr uint64_t kAll = (uint64_t{1} << boost::pfr::tuple_size_v<Struct>)-1;
    const uint64_t sent = reflection::kOmitsDefaults<Struct> ? ReadVarint(kAll) : kAll;
    reflection::ForEachMember(value, [&]<class T>(T& member, const T& usual, uint64_t bit) {
      if ((sent & bit) != 0) {
        Read(member);
      } else {
        member = usual;  // The struct that holds this one may have given it another default.
        if (!IsValid(member)) FailMalformed();
      }
    });
  }

  std::string_view rest_;
  ReadText read_text_;
  size_t memory_left_;
};

// A hash of a type's layout and defaults. It changes when a member, an alternative or an enumerator
// is added or removed, but not when two members of one type and default change places.
template <class T>
uint64_t SchemaOf() {
  using reflection::kIs;
  if constexpr (reflection::HasSurrogate<T>) {
    return SchemaOf<typename Surrogate<T>::Type>();
  } else if constexpr (std::is_enum_v<T>) {
    return Mix('e', reflection::CountEnumerators<T>());
  } else if constexpr (std::is_same_v<T, std::string>) {
    return 't';  // The sign of `char` differs between processors.
  } else if constexpr (std::is_arithmetic_v<T>) {
    return Mix(std::is_integral_v<T> ? 'i' : 'f', std::numeric_limits<T>::digits);
  } else if constexpr (reflection::Container<T> || kIs<T, std::optional>) {
    return Mix(kIs<T, std::optional> ? 'o' : 'c', SchemaOf<typename T::value_type>());
  } else if constexpr (kIs<T, std::pair>) {
    return Mix(SchemaOf<std::remove_const_t<typename T::first_type>>(),
               SchemaOf<typename T::second_type>());
  } else if constexpr (kIs<T, std::variant>) {
    return []<class... Held>(const std::variant<Held...>*) {
      uint64_t hash = 'v';
      ((hash = Mix(hash, SchemaOf<Held>())), ...);
      return hash;
    }(static_cast<const T*>(nullptr));
  } else {
    uint64_t hash = 's';
    Writer defaults;
    reflection::ForEachMember(reflection::kDefaults<T>,
                              [&]<class Member>(const Member& usual, const Member&, uint64_t) {
                                hash = Mix(hash, SchemaOf<Member>());
                                defaults.Write(usual);
                              });
    return MixText(hash, defaults.Take());
  }
}

}  // namespace ringlet::proto
