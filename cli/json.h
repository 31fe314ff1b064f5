/* JSON, on standard output. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

/* Prints `before` as it is, and then `text` as a string. A byte outside ASCII counts as Latin-1, so
 * the result is valid whatever a driver calls its device. */
void print_json_string(const char *before, const char *text);

#endif
