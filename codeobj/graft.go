package codeobj

const pageSize = 4096
