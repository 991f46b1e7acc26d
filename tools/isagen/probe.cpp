// Answers questions about AMDGPU encodings from LLVM's MC layer.
//
// Usage: probe PROCESSOR FEATURES. A request is a line "COMMAND COUNT", then COUNT lines of
// hexadecimal bytes. Fields of a reply are separated by tabs.
//   decode   per line: size, opcode, operands, text; "0" if rejected; "!" if LLVM crashed
//   banked   the same, for the instruction that follows the s_set_vgpr_msb at the line's start
//   flips    per line: a 0 or 1 for each bit, 1 where flipping it keeps the opcode
//   opcodes  a count, then a line of MCInstrDesc facts and a sample encoding per real opcode

#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrAnalysis.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <iostream>
#include <map>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();
extern "C" void LLVMInitializeAMDGPUDisassembler();

// In LLVM's static libraries, but not in its public headers.
namespace llvm {
struct AMDGPUInstPrinter {
  static const char *getRegisterName(MCRegister);
};
} // namespace llvm
namespace llvm::AMDGPU {
enum class OpName : uint8_t;
int getMCOpcode(uint16_t Pseudo, unsigned Family);
int16_t getNamedOperandIdx(uint16_t Opcode, OpName Name);
std::pair<const OpName *, const OpName *> getVGPRLoweringOperandTables(const MCInstrDesc &);
} // namespace llvm::AMDGPU

namespace {

constexpr unsigned EncodingFamilies = 13;
constexpr uint64_t VectorFormats = 0x1fffff82; // the TSFlags of formats that can name a VGPR

sigjmp_buf Recovery;
void recover(int) { siglongjmp(Recovery, 1); }

struct Probe {
  Triple TheTriple{"amdgcn-amd-amdhsa"};
  const Target *TheTarget;
  MCRegisterInfo *Registers;
  MCInstrInfo *Instructions;
  MCSubtargetInfo *Subtarget;
  MCContext *Context;
  MCDisassembler *Disassembler;
  MCInstPrinter *Printer;
  MCCodeEmitter *Emitter;
  MCInstrAnalysis *Analysis; // holds the VGPR banks that the printer shows

  Probe(const char *Processor, const char *Features) {
    std::string Error;
    TheTarget = TargetRegistry::lookupTarget(TheTriple, Error);
    Registers = TheTarget->createMCRegInfo(TheTriple);
    Instructions = TheTarget->createMCInstrInfo();
    Subtarget = TheTarget->createMCSubtargetInfo(TheTriple, Processor, Features);
    auto *AsmInfo = TheTarget->createMCAsmInfo(*Registers, TheTriple, MCTargetOptions());
    Context = new MCContext(TheTriple, AsmInfo, Registers, Subtarget);
    Disassembler = TheTarget->createMCDisassembler(*Subtarget, *Context);
    Printer = TheTarget->createMCInstPrinter(TheTriple, 0, *AsmInfo, *Instructions, *Registers);
    Emitter = TheTarget->createMCCodeEmitter(*Instructions, *Context);
    Analysis = TheTarget->createMCInstrAnalysis(Instructions);
    Printer->setMCInstrAnalysis(Analysis);
  }

  static const char *name(MCRegister Register) {
    return AMDGPUInstPrinter::getRegisterName(Register);
  }

  uint64_t read(const std::string &Bytes, MCInst &Inst) {
    uint64_t Size = 0;
    auto Status = Disassembler->getInstruction(Inst, Size, arrayRefFromStringRef(Bytes), 0, nulls());
    return Status == MCDisassembler::Fail ? 0 : Size;
  }

  std::string decode(const std::string &Bytes) {
    if (sigsetjmp(Recovery, 0))
      return "!";
    MCInst Inst;
    uint64_t Size = read(Bytes, Inst);
    if (!Size)
      return "0";
    std::string Line, Text;
    raw_string_ostream Out(Line), TextOut(Text);
    Out << Size << '\t' << Inst.getOpcode() << '\t';
    for (const MCOperand &Operand : Inst) {
      int64_t Value;
      if (Operand.isReg() && Operand.getReg() && Operand.getReg().id() < Registers->getNumRegs())
        Out << name(Operand.getReg());
      else if (Operand.isImm())
        Out << Operand.getImm();
      else if (Operand.isExpr() && Operand.getExpr()->evaluateAsAbsolute(Value))
        Out << Value;
      else
        Out << '?';
      Out << ' ';
    }
    Printer->printInst(&Inst, 0, "", *Subtarget, TextOut);
    Out << '\t' << StringRef(Text).trim();
    return Line;
  }

  std::string banked(const std::string &Bytes) {
    MCInst Setter;
    uint64_t Size = read(Bytes, Setter);
    Analysis->updateState(Setter, 0);
    std::string Line = decode(Bytes.substr(Size));
    Analysis->resetState();
    return Line;
  }

  int opcodeOf(const std::string &Bytes) {
    if (sigsetjmp(Recovery, 0))
      return -1;
    MCInst Inst;
    return read(Bytes, Inst) ? int(Inst.getOpcode()) : -1;
  }

  std::string flips(std::string Bytes) {
    MCInst Inst;
    uint64_t Size = read(Bytes, Inst);
    std::string Line;
    for (unsigned Bit = 0; Bit < 8 * Size; ++Bit) {
      Bytes[Bit / 8] ^= 1 << Bit % 8;
      Line += opcodeOf(Bytes) == int(Inst.getOpcode()) ? '1' : '0';
      Bytes[Bit / 8] ^= 1 << Bit % 8;
    }
    return Line;
  }

  int classOf(const MCOperandInfo &Info) {
    return Instructions->getOpRegClassID(Info, Subtarget->getHwMode(MCSubtargetInfo::HwMode_RegInfo));
  }

  // Register 8 of the first file that the class has: aligned, and far from every special value.
  MCRegister sampleRegister(int Class) {
    static std::map<int, MCRegister> Known;
    if (Known.count(Class))
      return Known[Class];
    for (StringRef Start : {"v8", "v[8:", "s8", "s[8:", "a8", "a[8:"})
      for (MCPhysReg Register : Registers->getRegClass(Class)) {
        std::string Name = name(Register);
        if (StringRef(Name).starts_with(Start) && (Start.size() > 2 || !isDigit(Name.c_str()[2])))
          return Known[Class] = Register;
      }
    return Known[Class] = Registers->getRegClass(Class).getRegister(0);
  }

  std::string sampleEncoding(const MCInstrDesc &Desc) {
    if (sigsetjmp(Recovery, 0))
      return "";
    MCInst Inst;
    Inst.setOpcode(Desc.getOpcode());
    for (const MCOperandInfo &Info : Desc.operands())
      Inst.addOperand(classOf(Info) < 0 ? MCOperand::createImm(0)
                                        : MCOperand::createReg(sampleRegister(classOf(Info))));
    SmallVector<char> Bytes;
    SmallVector<MCFixup> Fixups;
    Emitter->encodeInstruction(Inst, Bytes, Fixups, *Subtarget);
    return toHex(StringRef(Bytes.data(), Bytes.size()));
  }

  // What a bank table holds where a bank has no operand: one past the last name. A global load
  // has such a slot. getNamedOperandIdx does not check its argument, and would answer for it.
  AMDGPU::OpName noOperand() {
    unsigned Load = 0;
    while (Instructions->getName(Load) != "GLOBAL_LOAD_DWORD")
      ++Load;
    const AMDGPU::OpName *Names = AMDGPU::getVGPRLoweringOperandTables(Instructions->get(Load)).first;
    return *std::max_element(Names, Names + 4);
  }

  // Which pair of bits of s_set_vgpr_msb applies to an operand, or -1.
  int bankOf(const MCInstrDesc &Desc, int Operand) {
    static const AMDGPU::OpName None = noOperand();
    if (!(Desc.TSFlags & VectorFormats) || sigsetjmp(Recovery, 0))
      return -1;
    auto [First, Second] = AMDGPU::getVGPRLoweringOperandTables(Desc);
    for (int Slot = 0; Slot < 4; ++Slot)
      for (const AMDGPU::OpName *Names : {First, Second})
        if (Names && Names[Slot] != None &&
            AMDGPU::getNamedOperandIdx(Desc.getOpcode(), Names[Slot]) == Operand)
          return Slot;
    return -1;
  }

  std::vector<std::string> opcodes() {
    std::map<int, unsigned> Pseudos;
    for (unsigned Opcode = 0; Opcode < Instructions->getNumOpcodes(); ++Opcode)
      for (unsigned Family = 0; Family < EncodingFamilies; ++Family)
        Pseudos.emplace(AMDGPU::getMCOpcode(Opcode, Family), Opcode);
    std::vector<std::string> Lines;
    for (unsigned Opcode = 0; Opcode < Instructions->getNumOpcodes(); ++Opcode) {
      const MCInstrDesc &Desc = Instructions->get(Opcode);
      if (Desc.isPseudo() || !Desc.getSize())
        continue;
      raw_string_ostream Out(Lines.emplace_back());
      Out << Opcode << '\t' << Instructions->getName(Opcode) << '\t'
          << Instructions->getName(Pseudos.count(Opcode) ? Pseudos[Opcode] : Opcode) << '\t'
          << Desc.TSFlags << '\t' << Desc.getNumDefs() << '\t'
          << (Desc.isConditionalBranch() ? "conditional " : "") << (Desc.isBranch() ? "branch " : "")
          << (Desc.isCall() ? "call " : "") << (Desc.isReturn() ? "return " : "")
          << (Desc.mayLoad() ? "load " : "") << (Desc.mayStore() ? "store " : "") << '\t';
      for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
        const MCOperandInfo &Info = Desc.operands()[Index];
        int Class = classOf(Info);
        Out << unsigned(Info.OperandType) << ','
            << (Class < 0 ? "" : Registers->getRegClassName(&Registers->getRegClass(Class))) << ','
            << (Class < 0 ? 0 : Registers->getRegClass(Class).getSizeInBits()) << ','
            << Desc.getOperandConstraint(Index, MCOI::TIED_TO) << ',' << bankOf(Desc, Index) << ' ';
      }
      for (ArrayRef<MCPhysReg> Implicit : {Desc.implicit_uses(), Desc.implicit_defs()}) {
        Out << '\t';
        for (MCPhysReg Register : Implicit)
          Out << StringRef(Registers->getName(Register)).lower() << ' ';
      }
      Out << '\t' << sampleEncoding(Desc);
    }
    return Lines;
  }
};

} // namespace

int main(int Count, char **Arguments) {
  if (Count != 3)
    return 2;
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  struct sigaction Action = {};
  Action.sa_handler = recover;
  Action.sa_flags = SA_NODEFER;
  for (int Signal : {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGTRAP, SIGFPE})
    sigaction(Signal, &Action, nullptr);
  std::ios::sync_with_stdio(false);

  Probe TheProbe(Arguments[1], Arguments[2]);
  std::string Command;
  for (size_t Lines; std::cin >> Command >> Lines; std::cout.flush()) {
    // Reading the whole request first keeps both ends from blocking on full pipes.
    std::vector<std::string> Inputs(Lines);
    for (std::string &Input : Inputs)
      std::cin >> Input;
    if (Command == "opcodes") {
      std::vector<std::string> Replies = TheProbe.opcodes();
      std::cout << Replies.size() << '\n' << join(Replies, "\n") << '\n';
    }
    for (const std::string &Input : Inputs) {
      std::string Bytes = fromHex(Input);
      std::cout << (Command == "flips"    ? TheProbe.flips(Bytes)
                    : Command == "banked" ? TheProbe.banked(Bytes)
                                          : TheProbe.decode(Bytes))
                << '\n';
    }
  }
}
