#include "share/secrets.h"

#include "share/characters.h"

namespace gputrace::share {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
// Bounds every look ahead, so that no text takes quadratic time.
constexpr size_t kLongestAuthority = 512;

enum class Label { kNone, kSecret, kMaybeSecret, kSerial, kUser, kHost };

// "apiKey", "--api-key" and "-DAPI_KEY" all give "api_key".
std::string normal_form(std::string_view name) {
  if (name.starts_with("-D")) name.remove_prefix(2);
  std::string words;
  for (size_t index = 0; index < name.size(); ++index) {
    const bool starts_word = !is_alphanumeric(char_at(name, index - 1)) ||
                             (is_upper(name[index]) && is_lower(name[index - 1]));
    if (!is_letter(name[index])) continue;
    if (starts_word && !words.empty()) words += '_';
    words += name[index];
  }
  return lower_case(words);
}

Label label_of(std::string_view name) {
  const std::string words = normal_form(name);
  const std::string_view last = std::string_view(words).substr(words.rfind('_') + 1);
  const auto ends_it = [&](std::string_view word) { return words.ends_with(word); };
  const auto is_in_it = [&](std::string_view word) { return contains(words, word); };
  if (any_word(
          "password passwd passphrase secret token credential credentials creds apikey api_key "
          "access_key secret_key private_key license_key auth_key account_key authorization cookie",
          ends_it))
    return Label::kSecret;
  if (any_word("serial serial_number serial_no uuid luid", ends_it)) return Label::kSerial;
  if (is_one_of(last, "user username login")) return Label::kUser;
  if (is_one_of(last, "host hostname") || words == "master_addr") return Label::kHost;
  const bool may_be =
      is_one_of(last, "key pass pwd pw auth sig signature pat jwt dsn session sessionid pin") ||
      any_word("password passwd secret token_ api_key apikey access_key", is_in_it) || name == "-p";
  return may_be ? Label::kMaybeSecret : Label::kNone;
}

bool is_in_token(char c) { return is_in_name(c) || c == '+' || c == '/' || c == '=' || c == '~'; }

bool looks_generated(std::string_view value) {
  return value.size() >= 8 && std::ranges::all_of(value, is_in_token) &&
         (value.size() >= 20 || std::ranges::any_of(value, is_digit));
}

// Letters of both cases and digits, changing as often as only chance makes them.
bool looks_random(std::string_view word) {
  if (word.size() < 24) return false;
  const auto kind = [](char c) { return is_lower(c) ? 0 : is_upper(c) ? 1 : 2; };
  size_t changes = 0;
  for (size_t index = 1; index < word.size(); ++index)
    changes += kind(word[index]) != kind(word[index - 1]) ? 1 : 0;
  return 100 * changes >= 45 * word.size() && std::ranges::any_of(word, is_digit) &&
         4 * static_cast<size_t>(std::ranges::count_if(word, is_upper)) >= word.size() &&
         std::ranges::any_of(word, is_lower);
}

bool has_token_prefix(std::string_view word) {
  constexpr std::string_view kPrefixes =
      "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ sk- sk_live_ sk_test_ rk_live_ xoxb- xoxp- "
      "xoxa- xoxs- AKIA ASIA AIza ya29. nvapi- pypi- npm_ dckr_pat_ wandb_v1_ eyJ";
  return word.size() >= 16 && any_word(kPrefixes, [&](std::string_view prefix) {
           // hf_transfer_download is a name, not a token.
           const std::string_view rest = word.substr(std::min(word.size(), prefix.size()));
           return word.starts_with(prefix) &&
                  (std::ranges::all_of(rest, is_alphanumeric) ||
                   (std::ranges::any_of(rest, is_digit) && !contains(rest, ".py")) ||
                   std::ranges::any_of(rest, is_upper));
         });
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), is_command_(text.find('\0') != kNowhere) {}

  std::vector<Span> scan() {
    for (size_t begin = 0; begin < text_.size();) {
      const size_t end = end_of_run(text_, begin, is_in_name);
      if (end > begin) {
        find_labelled(begin, end);
        find_by_shape(begin, end);
      } else if (at(begin) == '@') {
        find_address(begin);
      } else if (follows(begin, "://")) {
        find_in_url(begin + 3);
      }
      begin = std::max(end, begin + 1);
    }
    find_private_keys();
    return std::move(spans_);
  }

 private:
  [[nodiscard]] char at(size_t index) const { return char_at(text_, index); }
  [[nodiscard]] std::string_view between(size_t begin, size_t end) const {
    return begin < text_.size() ? text_.substr(begin, end - begin) : "";
  }
  [[nodiscard]] bool follows(size_t index, std::string_view part) const {
    return between(index, index + part.size()) == part;
  }
  // Past a quotation mark, which may be escaped.
  [[nodiscard]] size_t past_quote(size_t index) const {
    const size_t mark = index + (at(index) == '\\' ? 1 : 0);
    return at(mark) == '"' || at(mark) == '\'' ? mark + 1 : index;
  }

  void add(size_t begin, size_t end, Private kind, bool is_certain = false) {
    if (begin < end) spans_.push_back({begin, end, kind, is_certain});
  }

  // NAME=VALUE, "name": "value", --name VALUE and name == "value".
  void find_labelled(size_t begin, size_t end) {
    if (begin < labelled_until_) return;
    const std::string_view name = between(begin, end);
    const size_t sign = end_of_run(text_, past_quote(end), is_blank);
    const bool compares = follows(sign, "==") || follows(sign, "!=") || at(sign) == ',';
    const bool has_colon = at(sign) == ':' && at(sign + 1) != ':' && at(begin - 1) != '/';
    const bool has_sign = compares || has_colon || at(sign) == '=';
    const bool is_option = !has_sign && name.starts_with('-') && !is_visible(at(end));
    const bool is_bearer = !has_sign && is_blank(at(end)) && name == "Bearer";
    const Label label = is_bearer               ? Label::kMaybeSecret
                        : has_sign || is_option ? label_of(name)
                                                : Label::kNone;
    if (label == Label::kNone) return;

    const size_t past_sign = has_sign ? sign + (compares && at(sign) != ',' ? 2 : 1) : end + 1;
    const bool is_setting = is_option || (sign == end && at(sign) == '=' && !compares);
    // `NAME= next` sets nothing.
    const size_t start =
        is_setting && !is_option ? past_sign : end_of_run(text_, past_sign, is_blank);
    const bool is_quoted = past_quote(start) != start;
    if ((compares && !is_quoted) || (is_option && follows(start, "--"))) return;
    const size_t first = past_quote(start);
    const size_t last = is_quoted ? end_of_quoted(first) : end_of_bare(begin, first, is_setting);
    if (add_value(label, first, last, is_setting || is_quoted, name == "token" && has_colon))
      labelled_until_ = last;
  }

  [[nodiscard]] size_t end_of_quoted(size_t first) const {
    const char mark = at(first - 1);
    const size_t last =
        end_of_run(text_, first, [&](char c) { return c != mark && c != '\n' && c != '\0'; });
    return last > first && at(last - 1) == '\\' ? last - 1 : last;
  }

  [[nodiscard]] size_t end_of_bare(size_t name_begin, size_t first, bool is_setting) const {
    const std::string_view near = between(0, std::min(text_.size(), first + kLongestAuthority));
    const char before = at(name_begin - 1);
    if (before == '?' || before == '&')
      return end_of_run(near, first, [](char c) { return is_visible(c) && c != '&'; });
    // An argument that is all one setting may have spaces in its value.
    if (is_command_ && is_setting && before == '\0')
      return end_of_run(near, first, [](char c) { return c != '\0'; });
    const size_t last = end_of_run(near, first, is_visible);
    const bool names_a_scheme =
        at(last) == ' ' && is_one_of(lower_case(between(first, last)), "bearer basic token");
    return names_a_scheme ? end_of_run(near, last + 1, is_visible) : last;
  }

  bool add_value(Label label, size_t first, size_t last, bool is_marked_off, bool may_be_prose) {
    const std::string_view value = between(first, last);
    const bool is_generated = looks_generated(value) && !value.starts_with('/');
    if (value.starts_with('<') && value.ends_with('>')) return false;
    if (label == Label::kUser || label == Label::kHost) {
      if (is_marked_off && value.size() >= 3 && !value.starts_with('-'))
        add(first, end_of_run(text_, first, is_in_name),
            label == Label::kUser ? Private::kUser : Private::kHost);
      return false;
    }
    const bool is_sure = label == Label::kSecret && !may_be_prose;
    if (!is_sure && !is_generated &&
        (!is_marked_off || value.size() < 6 || value.starts_with('/') || value.starts_with('-')))
      return false;
    add(first, last, label == Label::kSerial ? Private::kDeviceId : Private::kSecret,
        (is_sure && is_marked_off) || is_generated);
    return true;
  }

  void find_by_shape(size_t begin, size_t end) {
    if (follows(begin, "_Z")) return;
    for (size_t first = begin; first < end;) {
      const size_t last = end_of_run(text_, first, is_alphanumeric);
      const std::string_view word = between(first, last);
      if (has_token_prefix(between(first, std::min(end, first + kLongestAuthority))))
        return add(first, end, Private::kSecret, true);
      // Elsewhere, a long number in hexadecimal is a build id or a cache's key.
      const bool is_hex_key = is_command_ && word.size() >= 32 && at(first - 1) != '/' &&
                              std::ranges::all_of(word, is_hex);
      if (is_hex_key || looks_random(word)) add(first, last, Private::kSecret, true);
      if (word.size() >= 4) find_uuid(first, last);
      first = last + 1;
    }
  }

  void find_uuid(size_t first, size_t last) {
    // CUDA_VISIBLE_DEVICES may give just the start of one.
    if (first >= 4 && (follows(first - 4, "GPU-") || follows(first - 4, "MIG-")) &&
        end_of_run(text_, first, is_hex) == last) {
      const std::string_view near = between(0, std::min(text_.size(), first + 36));
      add(first, end_of_run(near, first, [](char c) { return is_hex(c) || c == '-'; }),
          Private::kDeviceId);
    }
    constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const size_t start = last - 8;
    if (last - first >= 8 &&
        std::ranges::equal(between(start, start + kShape.size()), kShape, [](char c, char wanted) {
          return wanted == '-' ? c == '-' : is_hex(c);
        }))
      add(start, start + kShape.size(), Private::kDeviceId);
  }

  // The part of a URL that says who and where. A password may hold any character, unescaped.
  void find_in_url(size_t begin) {
    const std::string_view near = between(0, std::min(text_.size(), begin + kLongestAuthority));
    const std::string_view url = between(begin, end_of_run(near, begin, is_visible));
    const size_t colon = url.find(':');
    const size_t port_end = colon == kNowhere ? colon : end_of_run(url, colon + 1, is_digit);
    const bool has_password = colon < url.find('/') && char_at(url, port_end) != '/';
    const size_t sign = url.substr(0, has_password ? kNowhere : url.find('/')).rfind('@');
    if (sign != kNowhere) {
      add(begin, begin + sign, Private::kSecret);
      if (colon < sign) add(begin + colon + 1, begin + sign, Private::kSecret, true);
    }
    add_host(sign == kNowhere ? begin : begin + sign + 1);
  }

  void add_host(size_t begin) {
    constexpr std::string_view kPublic =
        "localhost 127.0.0.1 0.0.0.0 nvidia.com khronos.org github.com pytorch.org tensorflow.org "
        "huggingface.co python.org llvm.org amd.com intel.com";
    const size_t end = end_of_run(text_, begin, is_in_name);
    const std::string host = "." + lower_case(between(begin, end));
    if (!any_word(kPublic, [&](auto known) { return host.ends_with("." + std::string(known)); }))
      add(begin, end, Private::kHost);
  }

  // name@example.org, name@host:path and name:password@host, but not cudaMalloc@libcudart.so.13.
  void find_address(size_t sign) {
    const size_t begin =
        start_of_run(text_, sign, [](char c) { return is_in_name(c) || c == '+'; });
    const size_t end = end_of_run(text_, sign + 1, is_in_name);
    const std::string_view host = between(sign + 1, end);
    const bool is_version = !is_letter(at(sign + 1)) && std::ranges::count(host, '.') != 3;
    if (begin == sign || is_version || (host.starts_with("lib") && contains(host, ".so")) ||
        host == "plt" || (contains(host, "_") && is_upper(host.front())))
      return;
    if (at(begin - 1) == ':' && is_in_name(at(begin - 2))) {
      add(start_of_run(text_, begin - 1, is_in_name), sign, Private::kSecret);
    } else {
      add(begin, sign, Private::kUser);
    }
    add_host(sign + 1);
  }

  void find_private_keys() {
    constexpr std::string_view kOpening = "PRIVATE KEY-----";
    for (size_t begin = text_.find(kOpening); begin != kNowhere;) {
      const size_t end = std::min(text_.find("-----END", begin), text_.size());
      add(begin + kOpening.size(), end, Private::kSecret);
      begin = text_.find(kOpening, text_.find("-----BEGIN", end));
    }
  }

  std::string_view text_;
  bool is_command_;
  size_t labelled_until_ = 0;
  std::vector<Span> spans_;
};

}  // namespace

std::vector<Span> find_private(std::string_view text) { return Scanner(text).scan(); }

bool labels_a_secret(std::string_view name) { return label_of(name) == Label::kSecret; }

}  // namespace gputrace::share
