/* Turns the JVM's spellings into those of the language, in UTF-8. All results are cut to fit. */
#pragma once

#include "base/cursor.h"

/* From modified UTF-8, which has surrogate pairs. */
void jvm_text_from_symbol(struct cursor symbol, char *out, size_t room_bytes);

/* From the bytes of a String: Latin-1, or if it is wide, UTF-16. */
void jvm_text_from_string(struct cursor bytes, bool is_wide, char *out, size_t room_bytes);

/* com/shop/Cart and total give com.shop.Cart.total. */
void jvm_method_name(const char *class_name, const char *method, char *out, size_t room_bytes);

/* com/shop/Cart and Cart.java give com/shop/Cart.java. A class without a source file, such as a
 * lambda's, gives the name that its class file would have. */
void jvm_file_name(const char *class_name, const char *source_file, char *out, size_t room_bytes);
